//! The two choices that shape a boot: what a failure does, and what runs side by side.

/// What the failure of an optional subsystem does. A mandatory one always ends the kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FailurePolicy {
    /// Any failure cancels its round and rolls the boot back.
    #[default]
    FailFast,
    /// The subsystem and everything that `depends_on` it are removed, and the boot goes on. One
    /// that has already started stays, marked as degraded.
    Degrade,
}

/// How the subsystems of one phase share time in the boot and the shutdown.
///
/// Under every schedule a subsystem starts after its dependencies and after the earlier phases,
/// and Foundation goes one at a time. A rebuild follows dependencies alone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Schedule {
    /// Everything that is ready starts together, and a round ends before the next begins.
    /// Subsystems stop one at a time.
    #[default]
    Rounds,
    /// One at a time, in plan order.
    Sequential,
    /// A subsystem starts as soon as its dependencies have, and stops as soon as its dependents
    /// have.
    Eager,
}

impl FailurePolicy {
    /// Its name in reports.
    #[doc(hidden)]
    pub const fn name(self) -> &'static str {
        match self {
            Self::FailFast => "fail-fast",
            Self::Degrade => "degrade",
        }
    }
}

impl Schedule {
    /// Its name in reports.
    #[doc(hidden)]
    pub const fn name(self) -> &'static str {
        match self {
            Self::Rounds => "rounds",
            Self::Sequential => "sequential",
            Self::Eager => "eager",
        }
    }
}
