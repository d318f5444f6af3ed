//! Dependency graphs, and Rust source for them.

/// For each node, the earlier nodes that it depends on.
pub struct Graph(pub Vec<Vec<usize>>);

/// The order of declaration. Names follow it, so that neither lines up with the edges by luck.
#[derive(Clone, Copy)]
pub enum Order {
    DependenciesFirst,
    DependentsFirst,
    Shuffled,
}

impl Graph {
    pub fn independent(nodes: usize) -> Self {
        Self(vec![Vec::new(); nodes])
    }

    pub fn chain(nodes: usize) -> Self {
        Self((0..nodes).map(|node| node.checked_sub(1).into_iter().collect()).collect())
    }

    /// Layers of ten. Each node depends on three of the layer before.
    pub fn layered(nodes: usize) -> Self {
        const WIDTH: usize = 10;
        let mut random = fastrand::Rng::with_seed(1);
        let mut edges = |node: usize| match (node / WIDTH).checked_sub(1) {
            Some(layer) => random.choose_multiple(layer * WIDTH..(layer + 1) * WIDTH, 3),
            None => Vec::new(),
        };
        Self((0..nodes).map(&mut edges).collect())
    }

    /// Each node's name and the names of its dependencies, in the order of declaration.
    fn declared(&self, order: Order) -> Vec<(usize, Vec<usize>)> {
        let mut nodes: Vec<usize> = (0..self.0.len()).collect();
        match order {
            Order::DependenciesFirst => {}
            Order::DependentsFirst => nodes.reverse(),
            Order::Shuffled => fastrand::Rng::with_seed(2).shuffle(&mut nodes),
        }
        let mut names = vec![0; nodes.len()];
        nodes.iter().enumerate().for_each(|(place, &node)| names[node] = place);
        let edges = |&node: &usize| self.0[node].iter().map(|&edge| names[edge]).collect();
        nodes.iter().map(edges).enumerate().collect()
    }

    /// Long-form subsystems that each provide one value and take one from each dependency, by type.
    pub fn long_form(&self, order: Order) -> String {
        let mut source = String::from("use kernel::prelude::*;\n");
        for (name, edges) in self.declared(order) {
            let depends_on = list(&edges, |edge| format!("S{edge:03}"));
            let fields = list(&edges, |edge| format!("pub v{edge}: V{edge}"));
            let values = list(&edges, |edge| format!("v{edge}: cx.get()"));
            let cx = if edges.is_empty() { "_" } else { "cx" };
            source += &format!(
                "#[derive(Clone)] pub struct V{name}(pub u32);
#[subsystem(phase = Services, depends_on = [{depends_on}])]
#[derive(Providers)]
pub struct S{name:03} {{ #[provide] pub own: V{name}, {fields} }}
impl Lifecycle for S{name:03} {{
    async fn initialize({cx}: &Init<Self>) -> kernel::Result<Self> {{
        Ok(Self {{ own: V{name}({name}), {values} }})
    }}
}}
"
            );
        }
        source
    }

    /// The code of [`plain`](Self::plain), with `#[subsystem]` on each `impl`.
    pub fn constructor_form(&self, order: Order) -> String {
        self.constructors(order, "#[kernel::subsystem] ")
    }

    /// The same structs, each returned by a `#[subsystem]` function.
    pub fn function_form(&self, order: Order) -> String {
        self.structs(order, |name, parameters, fields| {
            format!(
                "#[kernel::subsystem]
pub async fn build{name:03}({parameters}) -> anyhow::Result<S{name:03}> {{
    Ok(S{name:03} {{ {fields} }})
}}"
            )
        })
    }

    /// The same structs and async constructors, with nothing that calls them.
    pub fn plain(&self) -> String {
        self.constructors(Order::DependenciesFirst, "")
    }

    fn constructors(&self, order: Order, attribute: &str) -> String {
        self.structs(order, |name, parameters, fields| {
            format!(
                "{attribute}impl S{name:03} {{
    pub async fn new({parameters}) -> anyhow::Result<Self> {{
        Ok(Self {{ {fields} }})
    }}
}}"
            )
        })
    }

    /// A struct for each node, and what `builder` writes from its name, parameters and field values.
    fn structs(&self, order: Order, builder: impl Fn(usize, String, String) -> String) -> String {
        let mut source = String::new();
        for (name, edges) in &self.declared(order) {
            let fields = list(edges, |edge| format!("pub v{edge}: V{edge}"));
            let parameters = list(edges, |edge| format!("s{edge}: &S{edge:03}"));
            let values = list(edges, |edge| format!("v{edge}: s{edge}.own.clone()"));
            let builder = builder(*name, parameters, format!("own: V{name}({name}), {values}"));
            source += &format!(
                "#[derive(Clone)] pub struct V{name}(pub u32);
pub struct S{name:03} {{ pub own: V{name}, {fields} }}
{builder}
"
            );
        }
        source
    }
}

fn list(edges: &[usize], item: impl Fn(usize) -> String) -> String {
    edges.iter().map(|&edge| item(edge)).collect::<Vec<_>>().join(", ")
}
