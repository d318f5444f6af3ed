//! The forms in which reports and plans are written.

mod diagram;
mod graph;
mod html;
#[cfg(feature = "json")]
mod json;
mod layout;
mod markup;
mod plan;
#[cfg(feature = "json")]
mod trace;
mod waterfall;

#[cfg(feature = "cli")]
pub(crate) use layout::Layout;
pub use plan::PlanReport;
#[cfg(feature = "cli")]
pub(crate) use waterfall::Waterfall;
