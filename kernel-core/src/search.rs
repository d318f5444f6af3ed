//! The one search for cycles. The macros, rustc's constant evaluation and the plan all use it, so it
//! is `const` and allocates nothing.

/// A directed graph. Node `n` leads to `targets[starts[n]..starts[n + 1]]`.
#[derive(Clone, Copy)]
pub(crate) struct Adjacency<'a> {
    pub starts: &'a [usize],
    pub targets: &'a [usize],
}

impl Adjacency<'_> {
    /// A shortest path of one edge or more, as the nodes from `from` up to the one before `to`.
    /// Empty if there is none. `scratch` needs two places for each node.
    pub(crate) const fn shortest_path(
        self,
        from: usize,
        to: usize,
        scratch: &mut [usize],
    ) -> &[usize] {
        const UNSEEN: usize = usize::MAX;
        let nodes = self.starts.len() - 1;
        let (parents, queue) = scratch.split_at_mut(nodes);
        let mut node = 0;
        while node < nodes {
            parents[node] = UNSEEN;
            node += 1;
        }
        (parents[from], queue[0]) = (from, from);
        let (mut next, mut queued) = (0, 1);
        while next < queued {
            let node = queue[next];
            let mut edge = self.starts[node];
            while edge < self.starts[node + 1] {
                let target = self.targets[edge];
                if target == to {
                    return trace_back(node, parents, queue);
                }
                if parents[target] == UNSEEN {
                    (parents[target], queue[queued]) = (node, target);
                    queued += 1;
                }
                edge += 1;
            }
            next += 1;
        }
        &[]
    }
}

/// Writes the path that ends at `node` to the end of `path`. Its first node is its own parent.
const fn trace_back<'a>(mut node: usize, parents: &[usize], path: &'a mut [usize]) -> &'a [usize] {
    let mut place = path.len();
    loop {
        place -= 1;
        path[place] = node;
        if parents[node] == node {
            return path.split_at(place).1;
        }
        node = parents[node];
    }
}

/// The members of a shortest cycle through `start`, beginning with it. Empty if there is none.
pub fn shortest_cycle(successors: &[Vec<usize>], start: usize) -> Vec<usize> {
    let (mut starts, mut targets) = (vec![0], Vec::new());
    for edges in successors {
        targets.extend_from_slice(edges);
        starts.push(targets.len());
    }
    let graph = Adjacency { starts: &starts, targets: &targets };
    graph.shortest_path(start, start, &mut vec![0; 2 * successors.len()]).to_vec()
}
