//! Masks in plain text. Everything is found in the text as it was, since hiding one thing can disguise another.

use std::{borrow::Cow, ops::Range};

use itertools::Itertools;

use super::{
    DISTINCTIVE, MASK, Masks,
    escapes::find_through,
    extent::{Extent, QUOTES, SEPARATORS, is_indented},
};
use crate::payload::edit::splice;

fn repeats(secrets: &[String], text: &str) -> Vec<Range<usize>> {
    let as_in_a_query = secrets
        .iter()
        .filter(|secret| secret.contains(' '))
        .map(|secret| secret.replace(' ', "+"));
    // `Tim` in `Timeout` and `123` in `1234` are chance, and hiding them would tell what they are.
    let is_mid_word = |at: usize| {
        let pair = text
            .as_bytes()
            .get(at.saturating_sub(1)..=at)
            .filter(|_| at > 0);
        pair.is_some_and(|pair| {
            pair.iter().all(u8::is_ascii_alphabetic) || pair.iter().all(u8::is_ascii_digit)
        })
    };
    let places = |secret: Cow<str>| {
        let found = text
            .match_indices(&*secret)
            .map(|(at, _)| at..at + secret.len());
        found
            .filter(|at| at.len() >= DISTINCTIVE || !(is_mid_word(at.start) || is_mid_word(at.end)))
            .collect_vec()
    };
    secrets
        .iter()
        .map(Cow::from)
        .chain(as_in_a_query.map(Cow::from))
        .flat_map(places)
        .collect()
}

pub(super) fn occurrences(secrets: &[String], text: &str) -> Vec<Range<usize>> {
    if secrets.is_empty() {
        Vec::new()
    } else {
        find_through(text, &|text| repeats(secrets, text))
    }
}

fn hide(text: &str, spans: Vec<Range<usize>>) -> Cow<'_, str> {
    let sorted = spans
        .into_iter()
        .filter(|at| !at.is_empty())
        .sorted_by_key(|at| at.start);
    let joined = sorted.coalesce(|first, next| match next.start < first.end {
        true => Ok(first.start..first.end.max(next.end)),
        false => Err((first, next)),
    });
    let changes = joined.map(|at| (at, MASK.into())).collect_vec();
    if changes.is_empty() {
        text.into()
    } else {
        splice(text, changes).unwrap_or_default().into()
    }
}

impl Masks {
    /// What follows each masked key.
    fn keyed_in_text(&self, text: &str) -> Vec<Extent> {
        let mut values: Vec<Extent> = Vec::new();
        for key in self
            .key_in_text
            .iter()
            .filter(|_| text.contains([':', '=']))
            .flat_map(|keys| keys.find_iter(text))
        {
            if values.last().is_none_or(|last| last.at.end <= key.end()) {
                values.push(Extent::of_value(text, key.end()));
            }
        }
        values
    }

    /// The masked values that this text has in quotes. Only those show where a value ends, and so what would repeat it.
    pub(super) fn quoted_in_text<'a>(&self, text: &'a str) -> impl Iterator<Item = &'a str> {
        let quoted = |text: &str| {
            let values = self.keyed_in_text(text).into_iter().map(|value| value.at);
            values
                .filter(|at| text[..at.start].ends_with(QUOTES))
                .collect()
        };
        find_through(text, &quoted).into_iter().map(|at| &text[at])
    }

    fn spans(&self, secrets: &[String], text: &str) -> Vec<Range<usize>> {
        find_through(text, &|text| {
            let matched = self
                .patterns
                .iter()
                .flat_map(|pattern| pattern.find_iter(text))
                .map(|found| found.range());
            let keyed = self.keyed_in_text(text).into_iter().map(|value| value.at);
            keyed.chain(matched).chain(repeats(secrets, text)).collect()
        })
    }

    /// For errors, notes and bodies that are not JSON.
    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.quoting(&[], text)
    }

    /// As [`Self::text`], for text that may also repeat these values.
    pub fn quoting<'a>(&self, secrets: &[String], text: &'a str) -> Cow<'a, str> {
        if self.is_empty() {
            text.into()
        } else {
            hide(text, self.spans(secrets, text))
        }
    }

    /// As [`Self::quoting`], for consecutive log lines: an object that is printed with indents takes many.
    pub fn lines<'a>(&self, secrets: &[String], lines: impl Iterator<Item = &'a mut String>) {
        let mut open = 0;
        for line in lines {
            let carried = match open > 0 && is_indented(line) {
                true => Extent::inside(line, line.len() - line.trim_start().len(), open),
                false => Extent::default(),
            };
            let own = self
                .keyed_in_text(line)
                .last()
                .map_or(0, |value| value.open);
            open = carried.open.max(own);
            *line = hide(line, [self.spans(secrets, line), vec![carried.at]].concat()).into();
        }
    }

    /// These values, and what [`Self::text`] may leave of each: it stops at a separator, and a pattern may match a part.
    pub fn with_remnants(&self, secrets: &[String]) -> Vec<String> {
        let remnants = |secret: &String| {
            let masked = self.text(secret);
            let parts = masked.split(MASK).flat_map(|part| part.split(SEPARATORS));
            parts
                .map(|left| left.trim().to_owned())
                .filter(|left| left.len() >= 3)
                .collect_vec()
        };
        secrets
            .iter()
            .cloned()
            .chain(secrets.iter().flat_map(remnants))
            .unique()
            .collect()
    }

    /// Those of these values that the text repeats.
    pub fn repeated(mut secrets: Vec<String>, text: &str) -> Vec<String> {
        if occurrences(&secrets, text).is_empty() {
            return Vec::new();
        }
        secrets.retain(|secret| !occurrences(std::slice::from_ref(secret), text).is_empty());
        secrets
    }

    /// For text that is masked already, apart from these values.
    pub fn without(secrets: &[String], text: &str) -> String {
        hide(text, occurrences(secrets, text)).into()
    }
}
