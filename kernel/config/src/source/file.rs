//! Reads a config file or a mounted secret as text.

use std::fs::OpenOptions;
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::model::entry::MAX_MEBIBYTES;

/// How long a pipe may be without a writer, and how long its writer may take.
const WRITER_COMES: Duration = Duration::from_secs(1);
const WRITER_ENDS: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub(crate) enum ReadError {
    #[error("the file does not exist")]
    Missing,
    #[error("this is a directory, not a file")]
    Directory,
    #[error("the file is larger than the limit of {MAX_MEBIBYTES} MiB")]
    TooLarge,
    #[error("this is a pipe that nothing writes to")]
    NoWriter,
    #[error("this is a pipe or a device whose writer has not finished in {WRITER_ENDS:?}")]
    Unfinished,
    #[error("the file is not UTF-8 text (see line {0}); save it as UTF-8")]
    Encoding(usize),
    #[error("the file cannot be read: {0}")]
    Io(io::Error),
}

/// What a file held when it was read, to tell later whether it has changed.
#[derive(Clone, PartialEq, Eq)]
pub struct Stamp {
    pub path: PathBuf,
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
    pub fn renew(&self) -> Self {
        // A pipe cannot be read twice.
        if self.path.metadata().is_ok_and(|file| !file.is_file() && !file.is_dir()) {
            return self.clone();
        }
        Self::new(&self.path, bytes(&self.path).ok().as_deref())
    }

    /// Whether the file is empty, and was not `before`.
    pub fn is_emptied(&self, before: &Self) -> bool {
        self != before && *self == Self::new(&self.path, Some(&[]))
    }
}

/// The text of the file. Adds what was read to `stamps`.
pub(crate) fn read(path: &Path, stamps: &mut Vec<Stamp>) -> Result<String, ReadError> {
    let bytes = bytes(path);
    stamps.push(Stamp::new(path, bytes.as_deref().ok()));
    let bytes = bytes?;
    let line_of = |offset: usize| 1 + bytes[..offset].iter().filter(|&&b| b == b'\n').count();
    let text = str::from_utf8(&bytes).map_err(|e| ReadError::Encoding(line_of(e.valid_up_to())))?;
    // UTF-16 without a byte-order mark is valid UTF-8, full of NULs.
    match text.find('\0') {
        Some(offset) => Err(ReadError::Encoding(line_of(offset))),
        None => Ok(text.to_owned()),
    }
}

fn bytes(path: &Path) -> Result<Vec<u8>, ReadError> {
    let explain = |error: io::Error| match error.kind() {
        io::ErrorKind::NotFound => ReadError::Missing,
        _ if path.is_dir() => ReadError::Directory,
        _ => ReadError::Io(error),
    };
    let mut options = OpenOptions::new();
    // Or opening a pipe would wait for a writer, for ever.
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, libc::O_NONBLOCK);
    let file = options.read(true).open(path).map_err(explain)?;
    #[cfg(unix)]
    let is_pipe =
        std::os::unix::fs::FileTypeExt::is_fifo(&file.metadata().map_err(explain)?.file_type());
    #[cfg(not(unix))]
    let is_pipe = false;

    let mut file = file.take(((MAX_MEBIBYTES as u64) << 20) + 1);
    let (mut bytes, mut had_writer, began) = (Vec::new(), !is_pipe, Instant::now());
    loop {
        let (limit, error) = match file.read_to_end(&mut bytes) {
            Ok(_) if file.limit() == 0 => return Err(ReadError::TooLarge),
            Ok(_) if had_writer || !bytes.is_empty() => return Ok(bytes),
            Ok(_) => (WRITER_COMES, ReadError::NoWriter),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                had_writer = true;
                (WRITER_ENDS, ReadError::Unfinished)
            }
            Err(error) => return Err(explain(error)),
        };
        if began.elapsed() > limit {
            return Err(error);
        }
        std::thread::sleep(Duration::from_millis(2));
    }
}
