//! What matters in an error: its type without its module, and its message without what wrapped it.

use std::{collections::HashSet, sync::LazyLock};

use super::{Thrown, known, stack};
use crate::pattern;

/// Of a message, only this much is compared.
const MOST_BYTES: usize = 4000;

static FILLER: LazyLock<HashSet<&str>> =
    LazyLock::new(|| known::FILLER.split_whitespace().collect());

pattern!(
    STATUS,
    r"(?-u)(?:^|[ =])(?:[45]\d\d|[A-Z]{2,}(?:_[A-Z]+)+)(?:$|[ ,.)])"
);
// A part of wrapped text that is an error's name, such as `AccessDenied`, and not a service's or a call's.
pattern!(
    TYPE_IN_TEXT,
    r"^(?:[^\n{]*?: )??(Errno::[A-Z]+|(?:[A-Z]\w*::)*(?:[A-Z][a-z]+)+(?:Denied|Found|Exceeded|Error|Exception|Failed|Unavailable)): (?s)(.+)"
);
pattern!(
    TRAILING_PAIRS,
    r#"(?:\s+[\w.]*(?:[iI]d|ID|attempt|count|duration|queue)=(?:"[^"]*"|\S*))+$"#
);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Substance {
    Telling,
    /// Code threw it with a type, though its words say only that something failed.
    Vague,
    /// It stands for another error, which was not logged.
    Wrapper,
    /// A sentence that says only that something failed.
    Empty,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Gist {
    pub kind: Option<String>,
    /// One line.
    pub message: String,
    pub substance: Substance,
}

/// `Oops` for `com.example.Shop$Oops`, `Function<Oops>` and `*shop.Oops`. Lambda's own types keep their family.
fn short_kind(kind: &str) -> Option<&str> {
    if kind.starts_with("Runtime.") || kind.starts_with("Sandbox.") {
        return Some(kind);
    }
    let kind = kind
        .strip_prefix("Function<")
        .map_or(kind, |inner| inner.trim_end_matches('>'));
    let short = kind.rsplit(['.', ':', '\\', '$', '+', '*', '/']).next()?;
    let is_name = short.len() <= 80
        && short.starts_with(char::is_alphabetic)
        && short.chars().all(|c| c.is_alphanumeric() || c == '_');
    (is_name && !known::EMPTY_KINDS.contains(&short)).then_some(short)
}

fn is_id(word: &str) -> bool {
    word.contains(|c: char| c.is_ascii_digit() || c == '•')
}

/// The words of a part that say something: not filler, not ids, and not the name before an id.
fn telling_words(part: &str) -> usize {
    let sentence = part.split('{').next().unwrap_or_default();
    let words: Vec<_> = sentence.split_whitespace().collect();
    let tells = |at: &usize| {
        let word = words[*at]
            .trim_matches(|c: char| !c.is_alphanumeric())
            .to_lowercase();
        let names_an_id = words
            .get(at + 1)
            .is_some_and(|next| is_id(next) && next.len() >= 4);
        let is_filler = word
            .split(['_', '-'])
            .all(|piece| piece.is_empty() || FILLER.contains(piece));
        !is_id(words[*at]) && !names_an_id && !is_filler
    };
    (0..words.len()).filter(tells).count()
}

/// A part that only says what was being worked on: `process order 12`, `order failed`.
fn is_context(part: &str) -> bool {
    if STATUS.is_match(part) {
        return false;
    }
    let words = part.split_whitespace().count();
    let is_about_one = part
        .split_whitespace()
        .next_back()
        .is_some_and(|last| is_id(last) && last.len() >= 4);
    let says_failed = words > 1
        && ["failed", "process", "handl"]
            .iter()
            .any(|sign| part.to_lowercase().contains(sign));
    match telling_words(part) {
        0 => true,
        1 => is_about_one || says_failed,
        2 => is_about_one,
        _ => false,
    }
}

/// Go and many others wrap an error by putting more text before it. The end is the root, and needs little else.
fn root_of_text(text: &str) -> String {
    let mut parts: Vec<&str> = text.split(": ").collect();
    parts.dedup();
    let Some(last) = parts.pop() else {
        return String::new();
    };
    let mut kept = vec![last];
    for (at, part) in parts.iter().enumerate().rev() {
        let says_enough = kept.iter().map(|part| telling_words(part)).sum::<usize>() >= 2;
        let has_status = parts[..=at].iter().any(|part| STATUS.is_match(part));
        if kept.len() >= 2 && says_enough && !has_status {
            break;
        }
        if !is_context(part) {
            kept.insert(0, part);
        }
    }
    kept.join(": ")
}

fn reword(kind: &mut Option<String>, message: &str) -> Option<String> {
    let (found, wording) = known::REWORDING
        .iter()
        .find_map(|(pattern, wording)| Some((pattern.captures(message)?, wording)))?;
    if let Some(named) = found.name("kind") {
        *kind = short_kind(named.as_str()).map(Into::into);
    }
    let mut reworded = String::new();
    found.expand(wording, &mut reworded);
    Some(reworded)
}

/// A first line that ends in a colon has its substance in the next.
fn one_line(message: &str) -> String {
    let mut lines = message
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty());
    let first = lines.next().unwrap_or_default();
    match lines.next() {
        Some(second) if first.ends_with([':', '[', '{']) => format!("{first} {second}"),
        _ => first.into(),
    }
}

fn is_wrapper(message: &str) -> bool {
    let lowercase = message.to_lowercase();
    known::HOLLOW_MESSAGES
        .iter()
        .any(|hollow| lowercase.trim_end_matches('.').ends_with(hollow))
}

fn is_general(kind: Option<&str>) -> bool {
    kind.is_none_or(|kind| known::GENERAL_KINDS.contains(&kind))
}

impl Gist {
    pub fn of(error: &Thrown) -> Self {
        let mut kind = error.kind.as_deref().and_then(short_kind).map(String::from);
        let mut message = error.message[..error.message.floor_char_boundary(MOST_BYTES)].to_owned();
        // A wrapper may quote its cause, type and all.
        for _ in 0..4 {
            if is_wrapper(&message) {
                break;
            } else if is_general(kind.as_deref())
                && let Some(found) = TYPE_IN_TEXT.captures(&message)
            {
                kind = short_kind(&found[1]).map(Into::into);
                message = found[2].into();
            } else if let Some(reworded) = reword(&mut kind, &message) {
                message = reworded;
            } else if is_general(kind.as_deref())
                && let Some(inner) = stack::named_error_in(&message)
                && !inner.message.is_empty()
            {
                kind = inner.kind.as_deref().and_then(short_kind).map(Into::into);
                message = inner.message;
            } else {
                break;
            }
        }
        let mut message = one_line(&message);
        if is_general(kind.as_deref()) {
            message = root_of_text(&TRAILING_PAIRS.replace(&message, ""));
        }
        let is_empty = is_general(kind.as_deref())
            && telling_words(&message) == 0
            && !STATUS.is_match(&message);
        let substance = if error.code.is_some() || error.is_named {
            Substance::Telling
        } else if is_wrapper(&message) || kind.as_deref().is_some_and(known::is_batch_wrapper) {
            Substance::Wrapper
        } else if is_empty && kind.is_none() {
            Substance::Empty
        } else if is_empty {
            Substance::Vague
        } else {
            Substance::Telling
        };
        Self {
            kind,
            message,
            substance,
        }
    }
}
