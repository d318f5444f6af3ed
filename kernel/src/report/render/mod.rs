//! The forms in which reports and plans are written.

mod diagram;
mod html;
#[cfg(feature = "json")]
mod json;
mod markup;
mod plan;
mod sheet;
#[cfg(feature = "json")]
mod trace;
mod waterfall;

pub use plan::PlanReport;
#[cfg(feature = "cli")]
pub(crate) use sheet::Sheet;
#[cfg(feature = "cli")]
pub(crate) use waterfall::Waterfall;
