//! Logs the kernel's warnings and errors, so that they are seen in a process with no subscriber too.

use std::fmt::{Arguments, Debug};
use std::sync::OnceLock;

use tracing::subscriber::NoSubscriber;
use tracing::{Dispatch, Level};

/// It is no subscriber, because the program could then not install its own later.
static FALLBACK: OnceLock<fn(Level, &str)> = OnceLock::new();

/// Sends warnings and errors to `print` whenever the process has no logger.
pub fn fall_back_to(print: fn(Level, &str)) {
    FALLBACK.get_or_init(|| print);
}

/// Whether tracing has one on this thread.
pub fn has_subscriber() -> bool {
    !tracing::dispatcher::get_default(Dispatch::is::<NoSubscriber>)
}

/// Whether anything takes a line where there is no subscriber.
pub fn is_heard_without_subscriber(level: Level) -> bool {
    // tracing may have been built to forward to the `log` crate.
    has_log_logger() || (level <= Level::WARN && FALLBACK.get().is_some())
}

/// Whether the `log` crate has a logger.
pub fn has_log_logger() -> bool {
    log::max_level() != log::LevelFilter::Off
}

/// The fields follow the text.
pub fn write_without_subscriber(
    level: Level,
    target: &str,
    text: Arguments<'_>,
    fields: &[(&str, &dyn Debug)],
) {
    if !is_heard_without_subscriber(level) {
        return;
    }
    let fields = fields.iter().map(|(name, value)| format!(" {name}={value:?}"));
    let line = text.to_string() + &fields.collect::<String>();
    if has_log_logger() {
        let level = if level == Level::ERROR { log::Level::Error } else { log::Level::Warn };
        log::log!(target: target, level, "{line}");
    } else if let Some(print) = FALLBACK.get() {
        print(level, &line);
    }
}

/// Takes the place of tracing's `warn!` and `error!`. A field is `name = value`, where the value may
/// be `display(..)` or `debug(..)`.
#[doc(hidden)]
#[macro_export]
macro_rules! __problem {
    (target: $target:expr, $level:ident, $($field:ident = $value:expr,)* $text:literal $(, $argument:expr)*) => {{
        #[allow(unused_imports)]
        use ::tracing::field::{debug, display};
        if $crate::internal::has_subscriber() {
            ::tracing::event!(target: $target, ::tracing::Level::$level, $($field = $value,)* $text $(, $argument)*);
        } else {
            $crate::internal::write_without_subscriber(
                ::tracing::Level::$level,
                $target,
                format_args!($text $(, $argument)*),
                &[$((stringify!($field), &$value)),*],
            );
        }
    }};
    ($level:ident, $($rest:tt)*) => {
        $crate::internal::problem!(target: module_path!(), $level, $($rest)*)
    };
}
