//! Snapshots of what is running.

use std::fmt::{self, Write};
use std::panic::Location;
use std::time::Duration;

use serde::ser::SerializeStruct;
use serde::{Serialize, Serializer};

use super::label::{Label, Role};
use super::node::{Level, MemberSnapshot, Node};

/// Raised when a field of the serialized form changes its meaning or goes away.
const VERSION: u32 = 1;

/// The text form stops indenting here, so that its size stays linear in a very deep tree.
const MAX_INDENT: usize = 64;

/// The live subsystems, scopes and tasks at about one moment.
///
/// Taking one polls nothing and waits for no task, so it works while tasks are stuck. `Display`
/// gives a text tree, and `Serialize` gives this, with parents before their children:
///
/// ```json
/// {"version": 1, "nodes": [
///   {"id": 0, "parent": null, "name": "scope", "kind": "scope", "state": "running",
///    "location": "src/main.rs:20:16", "age_us": 2000000}
/// ]}
/// ```
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> kernel::Result<()> {
/// let tree = kernel::scope(async |s| {
///     s.named("ticker").fork(std::future::pending::<kernel::Result<()>>());
///     let tree = s.tree();
///     s.cancel();
///     Ok(tree)
/// })
/// .await?;
/// let names: Vec<_> = tree.nodes().iter().map(|node| node.name()).collect();
/// assert_eq!(names, ["scope", "ticker"]);
/// println!("{tree}");
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default)]
pub struct TaskTree {
    nodes: Vec<TaskNode>,
}

/// One subsystem, scope or task in a [`TaskTree`].
#[derive(Clone, Debug)]
pub struct TaskNode {
    id: usize,
    parent: Option<usize>,
    label: Label,
    kind: TaskKind,
    state: TaskState,
    age: Duration,
}

/// What a [`TaskNode`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum TaskKind {
    /// A subsystem, which owns its hooks and what they spawn.
    Subsystem,
    /// A scope, below the task or scope that opened it.
    Scope,
    /// A task that is dropped on cancellation.
    Task,
    /// A task that is signalled before it is dropped.
    Graceful,
    /// A closure on the blocking pool.
    Blocking,
}

/// How far a [`TaskNode`] is from its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum TaskState {
    /// At work or waiting for something, and not asked to end.
    Running,
    /// Signalled, and expected to return by itself.
    Stopping,
    /// Cancelled and not yet gone. A task that stays so is not yielding.
    Cancelling,
    /// Its own code has ended, and it waits for its descendants.
    Draining,
}

impl TaskTree {
    /// Every node, each followed by its descendants, and siblings from the oldest.
    pub fn nodes(&self) -> &[TaskNode] {
        &self.nodes
    }

    /// Whether nothing is running.
    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    /// The serialized form as JSON.
    #[cfg(feature = "json")]
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a task tree holds only strings and numbers")
    }

    pub(in crate::scope) fn of_scope(scope: &std::sync::Arc<Node>) -> Self {
        let (label, inner) = (scope.label.clone(), Some(scope.clone()));
        let member = MemberSnapshot { label, role: scope.role, inner, age_rank: 0 };
        let mut tree = Self::default();
        tree.walk(vec![(member, None, TaskState::Running)]);
        tree
    }

    pub(in crate::scope) fn add_subsystem(
        &mut self,
        label: Label,
        cancelled: bool,
        parent: Option<usize>,
    ) -> usize {
        let state = if cancelled { TaskState::Cancelling } else { TaskState::Running };
        self.push(label, parent, TaskKind::Subsystem, state)
    }

    pub(in crate::scope) fn add_members(&mut self, node: &Node, parent: Option<usize>) {
        let mut pending = Vec::new();
        queue_members(node, parent, &mut pending);
        self.walk(pending);
    }

    fn walk(&mut self, mut pending: Vec<Queued>) {
        while let Some((member, parent, mut state)) = pending.pop() {
            if let Some(inner) = &member.inner {
                let draining = queue_members(inner, Some(self.nodes.len()), &mut pending);
                if member.role == Role::Scope && inner.level() == Level::Aborted {
                    state = TaskState::Cancelling;
                } else if draining {
                    state = TaskState::Draining;
                }
            }
            let kind = match member.role {
                Role::Task | Role::Inline => TaskKind::Task,
                Role::Signalled | Role::Graceful => TaskKind::Graceful,
                Role::Blocking => TaskKind::Blocking,
                Role::Scope => TaskKind::Scope,
            };
            self.push(member.label, parent, kind, state);
        }
    }

    fn push(
        &mut self,
        label: Label,
        parent: Option<usize>,
        kind: TaskKind,
        state: TaskState,
    ) -> usize {
        let (id, age) = (self.nodes.len(), label.started.elapsed());
        self.nodes.push(TaskNode { id, parent, label, kind, state, age });
        id
    }
}

type Queued = (MemberSnapshot, Option<usize>, TaskState);

/// Queues the members so that the oldest is taken first. Returns whether `node` is draining.
fn queue_members(node: &Node, id: Option<usize>, pending: &mut Vec<Queued>) -> bool {
    let snapshot = node.snapshot();
    let cancelled = node.is_cancelled();
    pending.extend(snapshot.members.into_iter().map(|member| {
        let state = match member.role {
            Role::Task | Role::Signalled if cancelled => TaskState::Cancelling,
            Role::Signalled | Role::Graceful | Role::Blocking if snapshot.signalled => {
                TaskState::Stopping
            }
            _ => TaskState::Running,
        };
        (member, id, state)
    }));
    snapshot.draining
}

impl TaskNode {
    /// This node's index in [`TaskTree::nodes`]. It means nothing in another snapshot.
    pub fn id(&self) -> usize {
        self.id
    }

    /// The id of the node that owns this one.
    pub fn parent(&self) -> Option<usize> {
        self.parent
    }

    /// The name it was given, or else that of the function that made its future.
    pub fn name(&self) -> &str {
        self.label.name.text()
    }

    /// What it is.
    pub fn kind(&self) -> TaskKind {
        self.kind
    }

    /// How far it is from its end.
    pub fn state(&self) -> TaskState {
        self.state
    }

    /// Where it was forked or opened.
    pub fn location(&self) -> &'static Location<'static> {
        self.label.location
    }

    /// How long it had existed, on tokio's clock. Up to 16 children that a body forks without
    /// awaiting in between count from the first of them.
    pub fn age(&self) -> Duration {
        self.age
    }
}

impl fmt::Display for TaskKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for TaskState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for TaskNode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = kernel_core::OneLine(self.name());
        write!(f, "{name} [{}, {}, {:.1?}]", self.kind, self.state, self.age)?;
        // A subsystem is opened by the kernel, whose source is of no use to the reader.
        if self.kind != TaskKind::Subsystem {
            write!(f, " at {}", self.location())?;
        }
        Ok(())
    }
}

impl fmt::Display for TaskTree {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut last_child = vec![0; self.nodes.len()];
        for node in &self.nodes {
            node.parent.inspect(|&parent| last_child[parent] = node.id);
        }
        // The ancestors of the node at hand, and for each whether a sibling of it follows.
        let mut path: Vec<(usize, bool)> = Vec::new();
        for node in &self.nodes {
            while path.last().is_some_and(|&(id, _)| Some(id) != node.parent) {
                path.pop();
            }
            let more = node.parent.is_some_and(|parent| last_child[parent] != node.id);
            for &(_, more) in path.iter().skip(1).take(MAX_INDENT) {
                f.write_str(if more { "│  " } else { "   " })?;
            }
            if node.parent.is_some() {
                f.write_str(if more { "├─ " } else { "└─ " })?;
            }
            node.fmt(f)?;
            f.write_char('\n')?;
            path.push((node.id, more));
        }
        Ok(())
    }
}

impl Serialize for TaskTree {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut tree = serializer.serialize_struct("TaskTree", 2)?;
        tree.serialize_field("version", &VERSION)?;
        tree.serialize_field("nodes", &self.nodes)?;
        tree.end()
    }
}

impl Serialize for TaskNode {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut node = serializer.serialize_struct("TaskNode", 7)?;
        node.serialize_field("id", &self.id)?;
        node.serialize_field("parent", &self.parent)?;
        node.serialize_field("name", self.name())?;
        node.serialize_field("kind", &self.kind)?;
        node.serialize_field("state", &self.state)?;
        node.serialize_field("location", &self.location().to_string())?;
        node.serialize_field("age_us", &u64::try_from(self.age.as_micros()).unwrap_or(u64::MAX))?;
        node.end()
    }
}
