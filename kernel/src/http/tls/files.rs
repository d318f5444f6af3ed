//! From PEM files to a rustls config.
//!
//! No message shows a path or a file's content: either may be a key that was put in the wrong place.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{Error, RootCertStore, ServerConfig};

use super::TlsConfig;

/// Many times the bundle of all public authorities.
const LARGEST_FILE: u64 = 16 << 20;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

#[derive(Debug, thiserror::Error)]
#[error("`{key}`: {problem}")]
pub(super) struct BadFile {
    pub(super) key: &'static str,
    pub(super) problem: String,
}

fn bad(key: &'static str, problem: impl Into<String>) -> BadFile {
    BadFile { key, problem: problem.into() }
}

/// What the files held when they were read.
#[derive(PartialEq)]
pub(super) struct Files {
    cert: Vec<u8>,
    key: Vec<u8>,
    client_ca: Option<Vec<u8>>,
}

impl Files {
    pub(super) fn read(config: &TlsConfig) -> Result<Self, BadFile> {
        let client_ca = config.client_ca.get();
        Ok(Self {
            cert: read("cert", &config.cert.get())?,
            key: read("key", &config.key.get())?,
            client_ca: client_ca.as_deref().map(|path| read("client_ca", path)).transpose()?,
        })
    }

    pub(super) fn server_config(&self) -> Result<ServerConfig, BadFile> {
        let chain = certificates("cert", &self.cert)?;
        let key = PrivateKeyDer::from_pem_slice(&self.key).map_err(|error| {
            let is_encrypted = String::from_utf8_lossy(&self.key).contains("ENCRYPTED");
            if is_encrypted {
                bad("key", "the key is encrypted; decrypt it with `openssl pkey`")
            } else {
                not_pem("key", "PRIVATE KEY", &error)
            }
        })?;

        let provider = provider();
        let verifier = match &self.client_ca {
            None => WebPkiClientVerifier::no_client_auth(),
            Some(pem) => {
                let unusable = |error: &dyn std::error::Error| {
                    bad("client_ca", format!("it holds an unusable authority: {error}"))
                };
                let mut roots = RootCertStore::empty();
                for authority in certificates("client_ca", pem)? {
                    roots.add(authority).map_err(|error| unusable(&error))?;
                }
                WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone())
                    .build()
                    .map_err(|error| unusable(&error))?
            }
        };
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| bad("cert", format!("the provider of rustls is unusable: {error}")))?
            .with_client_cert_verifier(verifier)
            .with_single_cert(chain, key)
            .map_err(|error| match error {
                Error::InconsistentKeys(_) => {
                    bad("key", "it does not match the first certificate of the chain")
                }
                Error::InvalidCertificate(error) => {
                    bad("cert", format!("its first certificate is unusable: {error}"))
                }
                error => bad("key", format!("it is unusable: {error}")),
            })?;
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into(), b"http/1.0".into()];
        Ok(config)
    }
}

/// rustls' own choice would panic if other crates had turned on a second provider.
#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but is light to build")]
fn provider() -> Arc<CryptoProvider> {
    let installed = CryptoProvider::get_default().cloned();
    installed.unwrap_or_else(|| Arc::new(rustls::crypto::ring::default_provider()))
}

fn read(key: &'static str, path: &Path) -> Result<Vec<u8>, BadFile> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes))
        .map_err(|error| bad(key, format!("cannot read the file: {error}")))?;
    if bytes.len() as u64 > LARGEST_FILE {
        return Err(bad(key, "the file is larger than 16 MiB"));
    }
    // The parser skips a block whose first line begins with a byte order mark or a space.
    let lines = bytes.split(|&byte| byte == b'\n');
    let lines = lines.map(|line| line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line).trim_ascii());
    Ok(lines.collect::<Vec<_>>().join(&b'\n'))
}

fn certificates(key: &'static str, pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, BadFile> {
    CertificateDer::pem_slice_iter(pem)
        .collect::<Result<Vec<_>, _>>()
        .and_then(|all| if all.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(all) })
        .map_err(|error| not_pem(key, "CERTIFICATE", &error))
}

fn not_pem(key: &'static str, label: &str, error: &pem::Error) -> BadFile {
    match error {
        pem::Error::NoItemsFound => bad(key, format!("expected PEM with a BEGIN {label} line")),
        _ => bad(key, "a PEM block in it is damaged or cut short"),
    }
}
