//! TLS on rustls. The config's type exists without the feature too, so that a build which lacks it
//! refuses `[http.tls]` instead of serving in the clear.

mod config;
#[cfg(feature = "tls")]
mod files;
#[cfg(feature = "tls")]
mod listener;
#[cfg(feature = "tls")]
mod stream;

pub use config::TlsConfig;
#[cfg(feature = "tls")]
pub use listener::TlsListener;
#[cfg(feature = "tls")]
pub use stream::{ClientCertificate, TlsStream};
