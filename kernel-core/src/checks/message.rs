//! Builds the text of a compile error, where `format!` is not available.

const CAPACITY: usize = 16 * 1024;
const ELLIPSIS: &str = " ...";

/// A text that is cut short, between two parts, if it outgrows its buffer.
pub(super) struct Message {
    bytes: [u8; CAPACITY + ELLIPSIS.len()],
    len: usize,
    full: bool,
}

impl Message {
    pub(super) const fn of(parts: &[&str]) -> Self {
        let mut message = Self { bytes: [0; CAPACITY + ELLIPSIS.len()], len: 0, full: false };
        message.push(parts);
        message
    }

    pub(super) const fn push(&mut self, mut parts: &[&str]) {
        while let ([part, rest @ ..], false) = (parts, self.full) {
            self.full = self.len + part.len() > CAPACITY;
            let part = if self.full { ELLIPSIS } else { *part };
            let free = self.bytes.split_at_mut(self.len).1;
            free.split_at_mut(part.len()).0.copy_from_slice(part.as_bytes());
            self.len += part.len();
            parts = rest;
        }
    }

    #[track_caller]
    pub(super) const fn fail(&self) -> ! {
        match str::from_utf8(self.bytes.split_at(self.len).0) {
            Ok(text) => panic!("{}", text),
            Err(_) => unreachable!(),
        }
    }
}
