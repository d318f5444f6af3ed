//! Free functions as subsystems.

mod marked;
mod stops;
mod values;
