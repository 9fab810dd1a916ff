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

pub fn is_indented(line: &str) -> bool {
    line.starts_with([' ', '\t'])
}

/// Where the quote at `from` closes, or the end. The one in `'O'Brien'` closes nothing.
fn closing_quote(text: &[u8], from: usize) -> usize {
    let (quote, mut at, mut is_first_line) = (text[from], from + 1, true);
    // As in a line of source code: `get('/users?email=' + email)`.
    let was_closing = || {
        let before = text[..from].iter().rev().take_while(|byte| **byte != b'\n');
        before.filter(|byte| **byte == quote).count() % 2 == 1
    };
    while at < text.len()
        && (text[at] != quote || text.get(at + 1).is_some_and(u8::is_ascii_alphanumeric))
    {
        if text[at] == b'\n' && std::mem::take(&mut is_first_line) && was_closing() {
            break;
        }
        at += if text[at] == b'\\' { 2 } else { 1 };
    }
    at.min(text.len())
}

/// Whether what follows a comma is more of a value, such as an address, and not another field or a remark.
fn carries_on(after_comma: &str) -> bool {
    let rest = after_comma.trim_start_matches(' ');
    let after_name = rest.trim_start_matches(|c: char| c.is_alphanumeric() || "_-.$".contains(c));
    let is_field =
        rest.starts_with(QUOTES) || after_name.trim_start_matches(' ').starts_with([':', '=']);
    let is_remark = after_comma.starts_with(' ') && rest.starts_with(char::is_lowercase);
    rest.starts_with(|c| c != '\n' && c != '\r') && !is_field && !is_remark
}

impl Extent {
    /// The value that starts at `from`.
    pub fn of_value(text: &str, from: usize) -> Self {
        if text[from..].starts_with(QUOTES) {
            return Self {
                at: from + 1..closing_quote(text.as_bytes(), from),
                open: 0,
            };
        }
        // A value under its key, as YAML has it, is a block with no brackets.
        let is_block =
            from == text.len() || text[..from].trim_end_matches([' ', '\t']).ends_with('\n');
        Self::inside(text, from, is_block.into())
    }

    /// From inside `open` brackets, to the first separator outside them all or the first line that is not indented.
    pub fn inside(text: &str, from: usize, mut open: usize) -> Self {
        let (bytes, mut at) = (text.as_bytes(), from);
        while let Some(&byte) = bytes.get(at) {
            let next = char::from(byte);
            match next {
                '\n' if !is_indented(&text[at + 1..]) => {
                    return Self {
                        at: from..at,
                        open: 0,
                    };
                }
                ',' if carries_on(&text[at + 1..]) => {}
                _ if open == 0 && SEPARATORS.contains(&next) => break,
                '{' | '[' | '(' => open += 1,
                '}' | ']' | ')' => open = open.saturating_sub(1),
                _ if QUOTES.contains(&next) && !text[..at].ends_with(char::is_alphanumeric) => {
                    at = closing_quote(bytes, at);
                    at -= usize::from(bytes.get(at) == Some(&b'\n'));
                }
                _ => {}
            }
            at += 1;
        }
        Self {
            at: from..at.min(text.len()),
            open,
        }
    }
}
