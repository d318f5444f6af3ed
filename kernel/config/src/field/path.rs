//! A path that is relative to the file that gives it.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::de::{self, Deserialize, Deserializer, Visitor};
use serde::{Serialize, Serializer};

use crate::model::entry::Origin;

/// A config field for a path, which means the same whatever directory the process starts in.
///
/// A relative path in a file is resolved against the directory of that file, and one in a variable
/// or an override against the working directory. A path that is absolute, empty or begins with `~`
/// is left as it is, and so is a default. Symbolic links are not followed, and the path need not
/// exist.
///
/// ```
/// use kernel::config::ConfigPath;
/// use kernel::prelude::*;
///
/// #[config(section = "tls")]
/// #[derive(serde::Deserialize)]
/// struct Tls {
///     /// `cert = "tls/cert.pem"` in /etc/app/app.toml is /etc/app/tls/cert.pem.
///     cert: ConfigPath,
/// }
///
/// fn certificate(tls: &Tls) -> std::io::Result<Vec<u8>> {
///     std::fs::read(&tls.cert)
/// }
/// ```
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ConfigPath(PathBuf);

impl Deref for ConfigPath {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}

impl AsRef<Path> for ConfigPath {
    fn as_ref(&self) -> &Path {
        &self.0
    }
}

impl From<&str> for ConfigPath {
    fn from(path: &str) -> Self {
        Self(path.into())
    }
}

impl From<PathBuf> for ConfigPath {
    fn from(path: PathBuf) -> Self {
        Self(path)
    }
}

impl From<ConfigPath> for PathBuf {
    fn from(path: ConfigPath) -> Self {
        path.0
    }
}

impl fmt::Debug for ConfigPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Serialize for ConfigPath {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for ConfigPath {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Text;

        impl Visitor<'_> for Text {
            type Value = ConfigPath;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a path")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<ConfigPath, E> {
                let unknown = |error| E::custom(format!("no working directory: {error}"));
                resolve(text).map(ConfigPath).map_err(unknown)
            }
        }

        deserializer.deserialize_str(Text)
    }
}

/// serde has no way to pass an origin along, least of all through its buffer. But it borrows the
/// strings, so the address of one tells where it is from.
#[derive(Default)]
struct Log {
    files: HashMap<usize, Arc<Path>>,
    resolved: ResolvedPaths,
}

#[derive(Default)]
pub(crate) struct ResolvedPaths(HashMap<usize, PathBuf>);

impl ResolvedPaths {
    /// What `text`, the very string that serde borrowed, has been resolved to.
    pub(crate) fn of(&self, text: &str) -> Option<String> {
        Some(self.0.get(&text.as_ptr().addr())?.display().to_string())
    }
}

thread_local! {
    static LOG: RefCell<Option<Log>> = const { RefCell::new(None) };
}

/// Runs `read`, which must not unwind.
pub(crate) fn resolving<T>(read: impl FnOnce() -> T) -> (T, ResolvedPaths) {
    let outer = LOG.replace(Some(Log::default()));
    let output = read();
    (output, LOG.replace(outer).unwrap_or_default().resolved)
}

pub(crate) fn note_origin(text: &str, origin: &Origin) {
    if let Origin::File { path, .. } = origin {
        LOG.with_borrow_mut(|log| log.as_mut()?.files.insert(text.as_ptr().addr(), path.clone()));
    }
}

fn resolve(text: &str) -> std::io::Result<PathBuf> {
    if text.is_empty() || text.starts_with('~') || Path::new(text).is_absolute() {
        return Ok(text.into());
    }
    let address = text.as_ptr().addr();
    let file = LOG.with_borrow(|log| log.as_ref()?.files.get(&address).cloned());
    // A pipe such as /dev/stdin has no directory to speak of.
    let directory = file.as_deref().filter(|file| file.is_file()).and_then(Path::parent);
    let path = std::path::absolute(directory.unwrap_or(Path::new("")).join(text))?;
    LOG.with_borrow_mut(|log| log.as_mut()?.resolved.0.insert(address, path.clone()));
    Ok(path)
}
