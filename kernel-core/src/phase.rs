use std::fmt;

/// The part of the boot in which a subsystem starts. Each phase ends before the next begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Phase {
    /// What everything else stands on. Starts one subsystem at a time, and none is optional.
    Foundation,
    /// Storage, clients and other shared services.
    Services,
    /// Workers and listeners: what takes work from outside.
    Runtime,
}

impl Phase {
    /// Every phase, in starting order.
    pub const ALL: &'static [Phase] = &[Phase::Foundation, Phase::Services, Phase::Runtime];

    /// The name, as written in `#[subsystem(phase = ..)]`.
    pub const fn name(self) -> &'static str {
        match self {
            Phase::Foundation => "Foundation",
            Phase::Services => "Services",
            Phase::Runtime => "Runtime",
        }
    }
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
