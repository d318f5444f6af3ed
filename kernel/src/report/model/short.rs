//! Durations as reports show them.

use std::fmt;
use std::time::Duration;

/// A duration to about three digits.
pub(crate) struct Short(pub(crate) Duration);

impl fmt::Display for Short {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let millis = self.0.as_secs_f64() * 1e3;
        match self.0.as_micros() {
            0 => f.write_str("0 ms"),
            1..9_995 => write!(f, "{millis:.2} ms"),
            9_995..99_950 => write!(f, "{millis:.1} ms"),
            99_950..999_500 => write!(f, "{millis:.0} ms"),
            _ => write!(f, "{:.2} s", millis / 1e3),
        }
    }
}
