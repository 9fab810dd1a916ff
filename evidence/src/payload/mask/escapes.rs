//! Looks through the escapes that JSON, a URL or Python may have put on any character of a text.

use std::{ops::Range, sync::LazyLock};

use percent_encoding::percent_decode_str;
use regex::Regex;

use super::MOST_NESTED;
use crate::payload::json;

/// One escaped character.
static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
    let (hex, byte) = ("[0-9a-fA-F]", r"(?:%|\\x)");
    let utf8 = format!("{byte}[0-7]{hex}|{byte}[c-fC-F]{hex}(?:{byte}[89abAB]{hex}){{1,3}}");
    Regex::new(&format!(
        r#"(?:\\u[dD][89abAB]{hex}{{2}})?\\u{hex}{{4}}|\\["'\\/bfnrt]|{utf8}"#
    ))
    .expect("the pattern is valid")
});

fn unescape(escape: &str) -> String {
    match escape.as_bytes() {
        [b'%', ..] | [_, b'x', ..] => percent_decode_str(&escape.replace(r"\x", "%"))
            .decode_utf8_lossy()
            .into(),
        [_, b'\''] => "'".into(),
        _ => json::text(&format!("\"{escape}\"")).into(),
    }
}

/// Where in `text` lies what `find` finds, in it or under any layer of escapes. A place may be listed more than once.
pub(super) fn find_through(
    text: &str,
    find: &impl Fn(&str) -> Vec<Range<usize>>,
) -> Vec<Range<usize>> {
    fn at_depth(
        text: &str,
        depth: usize,
        find: &impl Fn(&str) -> Vec<Range<usize>>,
    ) -> Vec<Range<usize>> {
        let mut found = find(text);
        // For each byte of `plain`, where it stands in `text`.
        let (mut plain, mut origin, mut from) = (String::new(), Vec::new(), 0);
        for escape in ESCAPE.find_iter(text).take_while(|_| depth < MOST_NESTED) {
            plain.extend([&text[from..escape.start()], &unescape(escape.as_str())]);
            origin.extend(from..escape.start());
            origin.resize(plain.len(), escape.start());
            from = escape.end();
        }
        if from > 0 {
            plain.push_str(&text[from..]);
            origin.extend(from..=text.len());
            found.extend(
                at_depth(&plain, depth + 1, find)
                    .into_iter()
                    .map(|at| origin[at.start]..origin[at.end]),
            );
        }
        found
    }
    at_depth(text, 0, find)
}
