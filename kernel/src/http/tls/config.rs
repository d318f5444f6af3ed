//! The keys of a TLS section.

use crate::config::{ConfigPath, Reloadable, invalid};

/// The PEM files of a server that speaks TLS: `cert`, `key` and, to require a certificate of each
/// client, `client_ca`. All three follow reloads.
#[derive(Clone, Debug, serde::Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
// A misspelt `client_ca` would let every client in.
#[serde(deny_unknown_fields)]
#[cfg_attr(not(feature = "tls"), allow(dead_code))]
pub struct TlsConfig {
    /// The PEM file with the server's certificate, followed by the rest of its chain.
    pub(super) cert: Reloadable<ConfigPath>,
    /// The PEM file with its private key, not encrypted.
    pub(super) key: Reloadable<ConfigPath>,
    /// If set, each client must show a certificate that an authority in this PEM file has signed.
    #[serde(default)]
    pub(super) client_ca: Reloadable<Option<ConfigPath>>,
}

impl TlsConfig {
    /// For paths that do not come from a config.
    pub fn new(cert: impl Into<std::path::PathBuf>, key: impl Into<std::path::PathBuf>) -> Self {
        let (cert, key) = (ConfigPath::from(cert.into()), ConfigPath::from(key.into()));
        Self { cert: cert.into(), key: key.into(), client_ca: Reloadable::new(None) }
    }

    /// Requires of each client a certificate that an authority in this file has signed.
    #[must_use]
    pub fn client_ca(self, path: impl Into<std::path::PathBuf>) -> Self {
        Self { client_ca: Reloadable::new(Some(path.into().into())), ..self }
    }

    /// Reads and checks the files. Call it from the `validate` function of a config that has this
    /// as its field `field`, so that `--check` and a reload report a bad file.
    ///
    /// # Errors
    /// If a file cannot be read or is not PEM, if the key is not the certificate's, or if the
    /// feature `tls` is off.
    pub fn validate(&self, field: &str) -> crate::Result<()> {
        #[cfg(feature = "tls")]
        return super::files::Files::read(self)
            .and_then(|files| files.server_config())
            .map(drop)
            .map_err(|bad| invalid(&format!("{field}.{}", bad.key), bad.problem));
        #[cfg(not(feature = "tls"))]
        Err(invalid(field, "this program was built without the feature `tls` of `kernel`"))
    }
}
