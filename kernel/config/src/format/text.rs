//! The text of a file, and positions in it.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use crate::model::entry::Origin;
use crate::model::error::Problem;

pub(crate) const BYTE_ORDER_MARK: char = '\u{feff}';

/// Offsets are those of bytes in `content`. Each lookup takes logarithmic time.
pub(super) struct Text {
    pub(super) path: Arc<Path>,
    /// Without a byte-order mark, and with LF line endings, which multi-line strings then have too.
    pub(super) content: String,
    mark_length: usize,
    /// The newlines that were CRLF in the file.
    returns: Vec<usize>,
    newlines: Vec<usize>,
    /// The bytes that do not begin a character.
    continuations: Vec<usize>,
}

impl Text {
    pub(super) fn new(path: &Path, saved: &str) -> Self {
        let unmarked = saved.trim_start_matches(BYTE_ORDER_MARK);
        let content = unmarked.replace("\r\n", "\n");
        let offsets = |test: fn(u8) -> bool| -> Vec<usize> {
            content.bytes().enumerate().filter(|&(_, byte)| test(byte)).map(|(at, _)| at).collect()
        };
        let returns = unmarked.match_indices("\r\n").enumerate();
        Self {
            path: path.into(),
            mark_length: saved.len() - unmarked.len(),
            returns: returns.map(|(before, (at, _))| at - before).collect(),
            newlines: offsets(|byte| byte == b'\n'),
            continuations: offsets(|byte| byte & 0xC0 == 0x80),
            content,
        }
    }

    /// The origin of `span`, and its bytes in the file as it was saved.
    pub(super) fn locate(&self, span: Range<usize>) -> (Origin, Range<usize>) {
        let saved = |offset: usize| {
            self.mark_length + offset + self.returns.partition_point(|&at| at < offset)
        };
        (self.origin(span.start), saved(span.start)..saved(span.end))
    }

    pub(super) fn origin(&self, offset: usize) -> Origin {
        let chars_before = |end: usize| end - self.continuations.partition_point(|&at| at < end);
        let line = self.newlines.partition_point(|&newline| newline < offset) + 1;
        let column = chars_before(offset) - chars_before(self.start_of_line(line)) + 1;
        Origin::File { path: self.path.clone(), line, column }
    }

    /// Lines count from 1.
    pub(super) fn start_of_line(&self, line: usize) -> usize {
        let Some(previous) = line.checked_sub(2) else { return 0 };
        self.newlines.get(previous).map_or(self.content.len(), |newline| newline + 1)
    }

    /// The line that `offset` lies in.
    pub(super) fn line(&self, offset: usize) -> &str {
        let start = self.start_of_line(self.newlines.partition_point(|&at| at < offset) + 1);
        self.content[start..].split('\n').next().unwrap_or_default()
    }

    /// The offset of the character that has `index` characters before it.
    #[cfg(feature = "yaml")]
    pub(super) fn offset_of_char(&self, index: usize) -> usize {
        // The continuation byte at position `n` has `offset - n` characters up to it.
        let (mut low, mut high) = (0, self.continuations.len());
        while low < high {
            let middle = low.midpoint(high);
            if self.continuations[middle] - middle <= index {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        (index + low).min(self.content.len())
    }

    /// Names a mistake near `offset` that is hard to see in an editor, in any format.
    pub(super) fn hint(&self, offset: usize) -> Option<&'static str> {
        let line = self.line(offset);
        if line.contains('\r') {
            Some("lines must end in LF or CRLF, not in CR alone")
        } else if line.contains(['“', '”', '‘', '’', '„']) {
            Some("the line has typographic quotes, where straight ones are needed")
        } else if line.contains(['\u{a0}', '\u{202f}', '\u{200b}', '\u{3000}', '\u{feff}']) {
            Some("the line has a non-breaking or invisible space")
        } else if line.starts_with("```") {
            Some("remove the Markdown fence around the file")
        } else {
            None
        }
    }

    /// `hint` is the format's own, for when there is no common one.
    pub(super) fn syntax_error(&self, offset: usize, message: &str, hint: Option<&str>) -> Problem {
        let hint = self.hint(offset).or(hint).map(|hint| format!("; {hint}"));
        Problem::at(self.origin(offset), format!("{message}{}", hint.unwrap_or_default()))
    }

    #[cfg(not(all(feature = "dotenv", feature = "json", feature = "yaml")))]
    pub(super) fn needs_feature(&self, feature: &str) -> Problem {
        let message = format!("this file needs a program built with kernel's `{feature}` feature");
        Problem::at(self.path.display(), message)
    }
}
