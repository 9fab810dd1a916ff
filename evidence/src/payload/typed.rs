//! Text that has been through a browser's form, which makes every line break the same.

use std::time::Duration;

use similar::TextDiff;

use crate::pattern;

pattern!(LINE_BREAK, r"\r\n|\r|\n");

/// What was typed, with the original's line breaks. A line that was kept or changed ends as it did, and a new one
/// ends as the line before it.
pub fn as_typed(submitted: &str, original: &str) -> String {
    let breaks: Vec<&str> = LINE_BREAK
        .find_iter(original)
        .map(|found| found.as_str())
        .collect();
    let old: Vec<&str> = LINE_BREAK.split(original).collect();
    let new: Vec<&str> = LINE_BREAK.split(submitted).collect();
    let diff = TextDiff::configure()
        .timeout(Duration::from_millis(200))
        .diff_slices(&old, &new);
    let mut text = String::new();
    let mut line_break = breaks.first().copied().unwrap_or("\n");
    for op in diff.ops() {
        let mut old_lines = op.old_range();
        for at in op.new_range() {
            if let Some(own) = old_lines.next().and_then(|old_at| breaks.get(old_at)) {
                line_break = own;
            }
            text += new[at];
            if at + 1 < new.len() {
                text += line_break;
            }
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_keeps_its_own_ending() {
        for (original, submitted, expected) in [
            ("a\r\nb\nc\rd", "a\r\nb\r\nc\r\nd", "a\r\nb\nc\rd"),
            ("a\r\nb\nc\rd\n", "a\r\nB\r\nc\r\nd\r\n", "a\r\nB\nc\rd\n"),
            ("a\r\nb\r\n", "a\nB\n", "a\r\nB\r\n"),
            ("a\r\nb\nc", "a\r\nb\r\nnew\r\nc", "a\r\nb\nnew\nc"),
            ("a\r\nb\nc", "b\r\nc", "b\nc"),
            ("", "a\r\nb", "a\nb"),
        ] {
            assert_eq!(as_typed(submitted, original), expected, "{original:?}");
        }
    }
}
