//! Boot and shutdown reports, their forms, and the same figures as metrics.

mod boot;
mod escaping;
mod flags;
mod forms;
mod keys;
mod metrics;
mod recovery;
mod shop;
mod shutdown;
