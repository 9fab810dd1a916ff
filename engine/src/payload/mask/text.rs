//! Masks in plain text. Everything is found in the text as it was, since hiding one thing can disguise another.

use std::{borrow::Cow, ops::Range, sync::LazyLock};

use itertools::Itertools;
use regex::{Match, Regex};

use super::{MASK, Masks};
use crate::payload::{edit::splice, json};

static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?i:\\ud[89ab][0-9a-f]{2})?\\u[0-9a-fA-F]{4}|\\["\\/bfnrt]"#).expect("the pattern is valid")
});

/// An error that prints a value as JSON may escape any of its characters.
fn occurrences(secrets: &[String], text: &str) -> Vec<Range<usize>> {
    let find = |text: &str| {
        let found = secrets.iter().flat_map(|secret| text.match_indices(secret));
        found.map(|(at, secret)| at..at + secret.len()).collect_vec()
    };
    let mut found = find(text);
    if !secrets.is_empty() && text.contains('\\') {
        // For each byte of `plain`, where it stands in `text`.
        let (mut plain, mut origin, mut from) = (String::new(), Vec::new(), 0);
        for escape in ESCAPE.find_iter(text) {
            plain.extend([&text[from..escape.start()], &json::text(&format!("\"{}\"", escape.as_str()))]);
            origin.extend(from..escape.start());
            origin.resize(plain.len(), escape.start());
            from = escape.end();
        }
        plain.push_str(&text[from..]);
        origin.extend(from..=text.len());
        found.extend(find(&plain).into_iter().map(|at| origin[at.start]..origin[at.end]));
    }
    found
}

fn hide(text: &str, spans: Vec<Range<usize>>) -> Cow<'_, str> {
    if spans.is_empty() {
        return text.into();
    }
    let joined = spans.into_iter().sorted_by_key(|at| at.start).coalesce(|first, next| match next.start < first.end {
        true => Ok(first.start..first.end.max(next.end)),
        false => Err((first, next)),
    });
    splice(text, joined.map(|at| (at, MASK.into())).collect()).unwrap_or_default().into()
}

impl Masks {
    /// What follows each masked key.
    pub(super) fn keyed_in_text<'a>(&self, text: &'a str) -> impl Iterator<Item = Match<'a>> {
        let keys = self.quoted_in_text.iter().filter(|_| text.contains([':', '=']));
        keys.flat_map(|keys| keys.captures_iter(text)).filter_map(|found| found.get(1))
    }

    /// For log lines, errors and bodies that are not JSON.
    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.quoting(&[], text)
    }

    /// As [`Self::text`], for text that may also repeat these values.
    pub fn quoting<'a>(&self, secrets: &[String], text: &'a str) -> Cow<'a, str> {
        let matched = self.patterns.iter().flat_map(|pattern| pattern.find_iter(text));
        let spans = self.keyed_in_text(text).chain(matched).map(|found| found.range());
        hide(text, spans.chain(occurrences(secrets, text)).collect())
    }

    /// These values, and what [`Self::text`] may leave of each: it stops at a separator, and a pattern may match a part.
    pub fn with_remnants(&self, secrets: &[String]) -> Vec<String> {
        let remnants = |secret: &String| {
            let tail = secret.find([',', '}', ']', '\n']).map(|at| &secret[at..]);
            let masked = [secret.as_str()].into_iter().chain(tail).map(|part| self.text(part));
            masked.flat_map(|part| part.split(MASK).map(|left| left.trim().to_owned()).collect_vec()).collect_vec()
        };
        secrets
            .iter()
            .cloned()
            .chain(secrets.iter().flat_map(remnants).filter(|left| left.len() >= 3))
            .unique()
            .collect()
    }

    /// For text that is masked already, apart from these values.
    pub fn without(secrets: &[String], text: &str) -> String {
        hide(text, occurrences(secrets, text)).into()
    }
}
