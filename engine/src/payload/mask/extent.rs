//! Where the value after a key ends, in text that is not known to be JSON. In doubt it runs on.

use std::ops::Range;

pub(super) const QUOTES: [char; 3] = ['"', '\'', '`'];
pub(super) const SEPARATORS: [char; 4] = [',', '}', ']', '\n'];

#[derive(Default)]
pub(super) struct Extent {
    /// Without its quotes.
    pub at: Range<usize>,
    /// The brackets still open at the end of the text, whose contents may be in the next log lines.
    pub open: usize,
}

pub(crate) fn is_indented(line: &str) -> bool {
    line.starts_with([' ', '\t'])
}

/// The quote that closes the one at `from`, or the end. The one in `'O'Brien'` closes nothing.
fn closing_quote(text: &[u8], from: usize) -> usize {
    let mut at = from + 1;
    while at < text.len() && (text[at] != text[from] || text.get(at + 1).is_some_and(u8::is_ascii_alphanumeric)) {
        at += if text[at] == b'\\' { 2 } else { 1 };
    }
    at.min(text.len())
}

/// Whether what follows a comma is another field, and not more of a value such as an address.
fn starts_a_field(rest: &str) -> bool {
    let rest = rest.trim_start_matches(' ');
    let after_name = rest.trim_start_matches(|c: char| c.is_alphanumeric() || "_-.$".contains(c));
    rest.is_empty()
        || rest.starts_with(QUOTES)
        || rest.starts_with(['\n', '\r'])
        || after_name.trim_start_matches(' ').starts_with([':', '='])
}

impl Extent {
    /// The value that starts at `from`.
    pub fn of_value(text: &str, from: usize) -> Self {
        if text[from..].starts_with(QUOTES) {
            return Self { at: from + 1..closing_quote(text.as_bytes(), from), open: 0 };
        }
        // A value under its key, as YAML has it, is a block with no brackets.
        let is_block = from == text.len() || text[..from].trim_end_matches([' ', '\t']).ends_with('\n');
        Self::inside(text, from, is_block.into())
    }

    /// From inside `open` brackets, to the first separator outside them all or the first line that is not indented.
    pub fn inside(text: &str, from: usize, mut open: usize) -> Self {
        let (bytes, mut at) = (text.as_bytes(), from);
        while let Some(&byte) = bytes.get(at) {
            let next = char::from(byte);
            match next {
                '\n' if !is_indented(&text[at + 1..]) => return Self { at: from..at, open: 0 },
                ',' if !starts_a_field(&text[at + 1..]) => {}
                _ if open == 0 && SEPARATORS.contains(&next) => break,
                '{' | '[' | '(' => open += 1,
                '}' | ']' | ')' => open = open.saturating_sub(1),
                _ if QUOTES.contains(&next) && !text[..at].ends_with(char::is_alphanumeric) => {
                    at = closing_quote(bytes, at)
                }
                _ => {}
            }
            at += 1;
        }
        Self { at: from..at.min(text.len()), open }
    }
}
