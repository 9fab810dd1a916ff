//! Splits an error's message into words, and judges what each is.

use std::collections::HashSet;

use super::vocabulary::{
    BEFORE_CODE, COMMON, NOT_A_STATUS, PARTS, STATUSES, TERMS, THINGS, UNITS, VALIDATION,
};
use crate::{pattern, payload::json};

const MOST_WORDS: usize = 80;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Class {
    /// The error's own wording, a status, or a field's name. It always tells causes apart.
    Fixed,
    /// Most likely a code. It tells causes apart unless it takes very many values.
    Code,
    /// A word that may be wording or a name. Only other errors can tell.
    Plain,
    /// Somebody's name. A title shows it only while every message has the same.
    Name,
    /// An id, a number, a time, a path or a hidden value.
    Value,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Word {
    pub text: Box<str>,
    pub class: Class,
    pub follows_space: bool,
}

/// The keys and values of the message that an error is about, in lower case.
#[derive(Default)]
pub struct Payload {
    keys: HashSet<String>,
    values: HashSet<String>,
}

impl Payload {
    pub fn new(payload: &str) -> Self {
        let mut found = Self::default();
        json::leaves(payload, &mut |keys, value| {
            if found.values.len() < 500 && value.len() < 80 {
                found.keys.extend(keys.iter().map(|key| key.to_lowercase()));
                found.values.insert(json::text(value).to_lowercase());
            }
        });
        found
    }
}

pattern!(
    TOKEN,
    r#"(?x)
    (?<braces>\{.*\})
    | (?<url>["']?https?://(?<host>[^/\s"']+)[^\s"']*["']?)
    | (?:^|\B)(?<quoted>"[^"]*"|'[^']*'|`[^`']*[`']|“[^”]*”)
    | (?<action>\b[a-z][a-z0-9-]{1,30}:[A-Z][A-Za-z]+\b)
    | (?<word>[\w$\#@/\\~•+-](?:[^\s"(),;=\[\]{}]|\[\d+\])*[\w$/%•*\]]|[\w•])
    | \S"#
);
pattern!(
    IDENTIFIER,
    r"^[A-Za-z_$][\w$]*(?:[.:#]+[A-Za-z_$*][\w$]*|\[\*\])*(?:\(\))?[?!]?$"
);
pattern!(INDEX, r"\[\d{1,4}\]|\.\d{1,4}\b");
pattern!(
    CONSTANT,
    r"^(?:[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+|E[A-Z]{3,14})$"
);
pattern!(
    ERROR_NUMBER,
    r"^(?:(?:ERR|ORA|SQL|PLS|E)-?\d{3,6}|[A-Z]{1,2}\d{4})$"
);
pattern!(PORT, r"^(?:\d{1,3}(?:\.\d{1,3}){3}|::1):(\d{2,4})$");
pattern!(
    PROPER,
    r"^\p{Lu}\p{Ll}+(?:['’-]\p{L}+)*$|^\p{Lu}['’]\p{L}+$"
);

fn is_common(lowercase: &str) -> bool {
    let has_ending = lowercase.len() > 5
        && ["ed", "ing", "able", "ible", "tion", "ly"]
            .iter()
            .any(|end| lowercase.ends_with(end));
    COMMON.has(lowercase)
        || has_ending
        || lowercase
            .strip_suffix('s')
            .is_some_and(|stem| COMMON.has(stem))
}

fn has_digit(text: &str) -> bool {
    text.contains(|c: char| c.is_numeric())
}

/// A word with what stands around it.
struct Context<'a> {
    text: &'a str,
    lowercase: String,
    is_quoted: bool,
    /// The two words before it and the one after, in lower case. Punctuation is skipped.
    before: [&'a str; 2],
    after: &'a str,
    starts_sentence: bool,
    sentence: &'a Sentence<'a>,
}

struct Sentence<'a> {
    payload: &'a Payload,
    is_about_a_field: bool,
    has_numbers: bool,
    /// Not every word has a capital, so one that does is a name.
    has_lowercase: bool,
}

impl Context<'_> {
    fn is_in_payload(&self) -> bool {
        self.sentence.payload.values.contains(&self.lowercase)
    }

    fn follows_code_word(&self) -> bool {
        let [earlier, last] = self.before;
        BEFORE_CODE.has(last) && !NOT_A_STATUS.has(earlier)
            || (last == "with" && BEFORE_CODE.has(earlier))
    }

    fn of_number(&self, number: u32) -> Class {
        let is_status = (300..600).contains(&number);
        let is_quantity = UNITS.has(self.after);
        let is_named_code =
            ["code", "errno", "errorcode", "sqlstate", "exit"].contains(&self.before[1]);
        if is_quantity {
            Class::Value
        } else if self.follows_code_word() && is_status {
            Class::Fixed
        } else if self.follows_code_word()
            && (is_named_code || (number < 100_000 && !self.is_in_payload()))
        {
            Class::Code
        } else if STATUSES.contains(&number) && self.before[1].is_empty() {
            Class::Fixed
        } else if STATUSES.contains(&number) && !self.is_in_payload() {
            Class::Code
        } else {
            Class::Value
        }
    }

    fn of_word_with_digits(&self) -> Class {
        if let Ok(number) = self.text.parse() {
            return self.of_number(number);
        }
        let is_identifier = IDENTIFIER.is_match(self.text);
        let names_a_part = PARTS.has(self.before[1])
            && is_identifier
            && !self.is_in_payload()
            && self.text.len() < 24;
        if TERMS.has(&self.lowercase) || self.sentence.payload.keys.contains(&self.lowercase) {
            Class::Fixed
        } else if self.follows_code_word()
            && self.text.len() <= 12
            && (self.before[1] == "code" || !self.is_in_payload())
        {
            Class::Code
        } else if self.is_in_payload() {
            Class::Value
        } else if ERROR_NUMBER.is_match(self.text) || CONSTANT.is_match(self.text) || names_a_part {
            Class::Code
        } else {
            Class::Value
        }
    }

    fn is_proper_name(&self) -> bool {
        let stands_out = !self.starts_sentence || THINGS.has(self.after);
        PROPER.is_match(self.text) && stands_out && self.sentence.has_lowercase
    }

    fn of_word(&self) -> Class {
        let sentence = self.sentence;
        let follows_thing = THINGS.has(self.before[1]) && !self.starts_sentence;
        let is_joined =
            self.text.contains(['_', '.']) || self.text.chars().skip(1).any(char::is_uppercase);
        if CONSTANT.is_match(self.text) {
            Class::Code
        } else if follows_thing && self.is_proper_name() && !sentence.is_about_a_field {
            Class::Name
        } else if is_common(&self.lowercase)
            || THINGS.has(&self.lowercase)
            || sentence.payload.keys.contains(&self.lowercase)
        {
            Class::Fixed
        } else if self.follows_code_word() && is_joined {
            Class::Code
        } else if self.is_in_payload() && self.text.len() > 1 {
            Class::Name
        } else if PARTS.has(self.before[1]) {
            Class::Fixed
        } else if sentence.is_about_a_field {
            Class::Code
        } else if follows_thing && (self.is_quoted || !is_joined) {
            Class::Name
        } else if is_joined {
            Class::Code
        } else if self.is_quoted
            || self.is_proper_name()
            || (sentence.has_numbers && ["in", "at"].contains(&self.before[1]))
        {
            Class::Name
        } else {
            Class::Plain
        }
    }

    fn class(&self) -> Class {
        if self.text.contains(['@', '•']) || self.text.len() > 80 {
            Class::Value
        } else if has_digit(self.text) {
            self.of_word_with_digits()
        } else if self.text.contains(['/', '\\']) {
            Class::Value
        } else if self.is_quoted && self.text.contains(' ') {
            if self.is_in_payload() || THINGS.has(self.before[1]) {
                Class::Name
            } else {
                Class::Plain
            }
        } else if self.text.contains(char::is_alphabetic) {
            self.of_word()
        } else {
            Class::Fixed
        }
    }
}

struct Token {
    text: String,
    /// Without its quotes.
    inner: String,
    follows_space: bool,
    /// Set where the token's shape settles it.
    class: Option<Class>,
}

fn tokens(message: &str) -> Vec<Token> {
    let token = |found: regex::Captures| {
        let whole = found.get(0)?;
        let mut text = whole.as_str().to_owned();
        let mut class = None;
        if found.name("braces").is_some() {
            class = Some(Class::Value);
        } else if let Some(host) = found.name("host").map(|host| host.as_str()) {
            let is_named = !has_digit(host) && !host.contains(['@', '•']);
            class = Some(if is_named { Class::Code } else { Class::Value });
            text = format!(
                "{}{host}/…",
                text.trim_start_matches(['"', '\'']).split_once(host)?.0
            );
        } else if found.name("action").is_some() {
            class = Some(Class::Fixed);
        } else if let Some(port) = PORT.captures(&text) {
            // The port says which service did not answer.
            class = Some(Class::Code);
            text = format!("…:{}", &port[1]);
        } else if text
            .trim_start_matches(['"', '\'', '`'])
            .starts_with(char::is_alphabetic)
            && INDEX.is_match(&text)
        {
            let path = INDEX.replace_all(&text, "[*]");
            if path.ends_with(|c: char| c != ']') && !has_digit(&path) {
                text = path.into_owned();
            }
        }
        let inner = match found.name("quoted") {
            Some(_) => text.trim_matches(['"', '\'', '`', '“', '”']).to_owned(),
            None => text.clone(),
        };
        Some(Token {
            follows_space: message[..whole.start()].ends_with(char::is_whitespace),
            text,
            inner,
            class,
        })
    };
    TOKEN
        .captures_iter(message)
        .filter_map(token)
        .take(MOST_WORDS)
        .collect()
}

/// `New York` is one name, and `3, 4, 5` one value.
fn join_runs(words: Vec<Word>) -> Vec<Word> {
    let mut joined: Vec<Word> = Vec::with_capacity(words.len());
    for word in words {
        let is_proper = |word: &Word| PROPER.is_match(&word.text);
        match (&mut joined[..], word.class) {
            ([.., last], Class::Name) if last.class == Class::Name => {
                last.text = format!("{} {}", last.text, word.text).into()
            }
            ([.., last], _)
                if last.class == Class::Name
                    && is_proper(&word)
                    && last.text.starts_with(char::is_uppercase) =>
            {
                last.text = format!("{} {}", last.text, word.text).into();
            }
            ([_, .., last], Class::Name)
                if is_proper(last)
                    && is_proper(&word)
                    && !THINGS.has(&last.text.to_lowercase()) =>
            {
                *last = Word {
                    text: format!("{} {}", last.text, word.text).into(),
                    follows_space: last.follows_space,
                    ..word
                };
            }
            ([.., last], Class::Value) if last.class == Class::Value => {}
            ([.., value, comma], Class::Value)
                if value.class == Class::Value && &*comma.text == "," =>
            {
                drop(joined.pop())
            }
            _ => joined.push(word),
        }
    }
    joined
}

/// `is_lookup` says that the message is only the key that was not found.
pub(super) fn split(message: &str, is_lookup: bool, payload: &Payload) -> Vec<Word> {
    let tokens = tokens(message);
    let lowercase: Vec<String> = tokens
        .iter()
        .map(|token| token.inner.to_lowercase())
        .collect();
    let is_word = |word: &&String| word.contains(|c: char| c.is_alphanumeric() || c == '•');
    let sentence = Sentence {
        payload,
        is_about_a_field: is_lookup || lowercase.iter().any(|word| VALIDATION.has(word)),
        has_numbers: has_digit(message),
        has_lowercase: tokens
            .iter()
            .any(|token| token.inner.starts_with(char::is_lowercase)),
    };
    let word = |(at, token): (usize, &Token)| {
        let mut before = lowercase[..at]
            .iter()
            .rev()
            .filter(is_word)
            .map(String::as_str);
        let last = before.next().unwrap_or_default();
        let context = Context {
            text: &token.inner,
            lowercase: lowercase[at].clone(),
            is_quoted: token.inner != token.text,
            before: [before.next().unwrap_or_default(), last],
            after: lowercase[at + 1..]
                .iter()
                .find(is_word)
                .map_or("", String::as_str),
            starts_sentence: at == 0 || [":", ".", "-"].contains(&&*tokens[at - 1].text),
            sentence: &sentence,
        };
        let class = token.class.unwrap_or_else(|| context.class());
        Word {
            text: if class == Class::Value {
                "…"
            } else {
                &token.text
            }
            .into(),
            class,
            follows_space: token.follows_space,
        }
    };
    join_runs(tokens.iter().enumerate().map(word).collect())
}
