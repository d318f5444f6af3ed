//! Reads a config file or a mounted secret as text.

use std::fs::File;
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

/// The largest file that is read, in bytes.
const MAX_SIZE: u64 = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub(in crate::config) enum ReadError {
    #[error("the file does not exist")]
    Missing,
    #[error("this is a directory, not a file")]
    Directory,
    #[error("the file is larger than the limit of 1 MiB")]
    TooLarge,
    #[error("the file is not UTF-8 text (see line {0}); save it as UTF-8")]
    Encoding(usize),
    #[error("the file cannot be read: {0}")]
    Io(io::Error),
}

/// What a file held when it was read, to tell later whether it has changed.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Stamp {
    pub(crate) path: PathBuf,
    content: Option<u64>,
}

impl Stamp {
    fn new(path: &Path, bytes: Option<&[u8]>) -> Self {
        let content = bytes.map(|bytes| {
            let mut hasher = DefaultHasher::new();
            hasher.write(bytes);
            hasher.finish()
        });
        Self { path: path.to_owned(), content }
    }

    /// Reads the file again.
    #[cfg(feature = "watch")]
    pub(crate) fn renew(&self) -> Self {
        // A pipe cannot be read twice.
        if self.path.metadata().is_ok_and(|file| !file.is_file() && !file.is_dir()) {
            return self.clone();
        }
        Self::new(&self.path, bytes(&self.path).ok().as_deref())
    }

    /// Whether the file is empty, and was not `before`.
    #[cfg(feature = "watch")]
    pub(crate) fn is_emptied(&self, before: &Self) -> bool {
        self != before && *self == Self::new(&self.path, Some(&[]))
    }
}

/// The text of the file without its byte-order mark. Adds what was read to `stamps`.
pub(in crate::config) fn read(path: &Path, stamps: &mut Vec<Stamp>) -> Result<String, ReadError> {
    let bytes = bytes(path);
    stamps.push(Stamp::new(path, bytes.as_deref().ok()));
    let bytes = bytes?;
    let line_of = |offset: usize| 1 + bytes[..offset].iter().filter(|&&b| b == b'\n').count();
    let text = str::from_utf8(&bytes).map_err(|e| ReadError::Encoding(line_of(e.valid_up_to())))?;
    // UTF-16 without a byte-order mark is valid UTF-8, full of NULs.
    match text.find('\0') {
        Some(offset) => Err(ReadError::Encoding(line_of(offset))),
        None => Ok(text.trim_start_matches('\u{feff}').to_owned()),
    }
}

fn bytes(path: &Path) -> Result<Vec<u8>, ReadError> {
    let mut bytes = Vec::new();
    match File::open(path).and_then(|file| file.take(MAX_SIZE + 1).read_to_end(&mut bytes)) {
        Ok(size) if size as u64 > MAX_SIZE => Err(ReadError::TooLarge),
        Ok(_) => Ok(bytes),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Err(ReadError::Missing),
        Err(_) if path.is_dir() => Err(ReadError::Directory),
        Err(error) => Err(ReadError::Io(error)),
    }
}
