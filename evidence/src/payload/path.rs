//! Paths such as `$.customer.id`, `$.lines[0].sku`, `$.lines[*].sku`, `$["a key"]` and `$..email`.

use std::borrow::Cow;

use super::{decode, json};

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Key(String),
    Index(usize),
    Any,
    /// This key, at any depth.
    Anywhere(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Path(pub Vec<Step>);

fn is_plain(c: char) -> bool {
    c.is_alphanumeric() || "_-@$#".contains(c)
}

fn read_key(text: &str) -> Result<(String, &str), &'static str> {
    match text.split_at(text.find(|c| !is_plain(c)).unwrap_or(text.len())) {
        ("", _) => Err("a key must follow each dot"),
        (key, rest) => Ok((key.into(), rest)),
    }
}

fn read_brackets(text: &str) -> Result<(Step, &str), &'static str> {
    let mut strings = serde_json::Deserializer::from_str(text).into_iter::<String>();
    let (step, length) = match strings.next() {
        Some(Ok(key)) => (Step::Key(key), strings.byte_offset()),
        _ => {
            let digits = text.split(']').next().unwrap_or_default();
            let index = digits
                .parse()
                .map_err(|_| "brackets take a number, * or a key in double quotes")?;
            (Step::Index(index), digits.len())
        }
    };
    Ok((
        step,
        text[length..].strip_prefix(']').ok_or("a ] is missing")?,
    ))
}

fn read_step(text: &str) -> Result<Option<(Step, &str)>, &'static str> {
    if let Some(rest) = text.strip_prefix(".*").or(text.strip_prefix("[*]")) {
        Ok(Some((Step::Any, rest)))
    } else if let Some(rest) = text.strip_prefix("..") {
        read_key(rest).map(|(key, rest)| Some((Step::Anywhere(key), rest)))
    } else if let Some(rest) = text.strip_prefix('.') {
        read_key(rest).map(|(key, rest)| Some((Step::Key(key), rest)))
    } else {
        text.strip_prefix('[').map(read_brackets).transpose()
    }
}

impl Path {
    /// Reads a path from the start of `text`, and gives back the rest.
    pub fn read(text: &str) -> Result<(Self, &str), &'static str> {
        let mut rest = text
            .strip_prefix('$')
            .ok_or("a path starts with $, as in $.customer.id")?;
        let mut steps = Vec::new();
        while let Some((step, after)) = read_step(rest)? {
            if steps.len() == json::MOST_DEPTH {
                return Err("a path has at most 32 steps");
            }
            steps.push(step);
            rest = after;
        }
        Ok((Self(steps), rest))
    }

    pub fn parse(text: &str) -> model::Result<Self> {
        let whole = Self::read(text.trim()).and_then(|(path, rest)| {
            if rest.is_empty() {
                Ok(path)
            } else {
                Err("it has a stray character")
            }
        });
        whole.map_err(|why| {
            model::ErrorKind::Invalid.error(
                format!("“{text}” is not a path: {why}."),
                "Write it like $.customer.id or $.lines[0].sku.",
            )
        })
    }

    /// `parent` followed by `key`, written so that [`Self::read`] reads it back.
    pub fn join(parent: &str, key: &str) -> String {
        if !key.is_empty() && key.chars().all(is_plain) {
            format!("{parent}.{key}")
        } else {
            format!("{parent}[{}]", json::quote(key))
        }
    }

    /// Whether it has a step of any depth.
    pub fn goes_anywhere(&self) -> bool {
        self.0.iter().any(|step| matches!(step, Step::Anywhere(_)))
    }

    /// Every value at this path, as slices of `payload` in the order written.
    pub fn find<'a>(&self, payload: &'a str) -> Vec<&'a str> {
        find(&self.0, payload)
    }

    /// As [`Self::find`], and also through strings that hold JSON or base64. Strings come unquoted.
    pub fn values<'a>(&self, payload: &'a str) -> Vec<Cow<'a, str>> {
        values(&self.0, payload)
    }
}

fn find_anywhere<'a>(name: &str, value: &'a str, depth: usize, found: &mut Vec<&'a str>) {
    for (key, child) in json::children(value)
        .filter(|_| depth < json::MOST_DEPTH)
        .into_iter()
        .flatten()
    {
        if key.is_some_and(|key| json::text(key) == name) {
            found.push(child);
        } else {
            find_anywhere(name, child, depth + 1, found);
        }
    }
}

fn take_step<'a>(step: &Step, values: Vec<&'a str>) -> Vec<&'a str> {
    let mut found = Vec::new();
    for value in values {
        if let Step::Anywhere(name) = step {
            find_anywhere(name, value, 0, &mut found);
        } else if let Some(members) = json::object(value) {
            let is_wanted = |key: &str| {
                matches!(step, Step::Any)
                    || matches!(step, Step::Key(name) if *name == json::text(key))
            };
            found.extend(
                members
                    .0
                    .into_iter()
                    .filter(|(key, _)| is_wanted(key))
                    .map(|(_, value)| value),
            );
        } else if let Some(items) = json::array(value) {
            let is_wanted = |at: usize| [Step::Any, Step::Index(at)].contains(step);
            found.extend(
                items
                    .into_iter()
                    .enumerate()
                    .filter(|(at, _)| is_wanted(*at))
                    .map(|(_, item)| item),
            );
        }
    }
    found
}

pub(super) fn find<'a>(steps: &[Step], payload: &'a str) -> Vec<&'a str> {
    steps
        .iter()
        .fold(vec![payload.trim()], |found, step| take_step(step, found))
}

fn values<'a>(steps: &[Step], payload: &'a str) -> Vec<Cow<'a, str>> {
    let mut found = vec![payload.trim()];
    let mut in_strings = Vec::new();
    for (at, step) in steps.iter().enumerate() {
        for string in found
            .iter()
            .filter(|value| at > 0 && value.starts_with('"'))
        {
            let inner = decode(string).payload;
            in_strings.extend(
                values(&steps[at..], &inner)
                    .into_iter()
                    .map(|value| Cow::from(value.into_owned())),
            );
        }
        found = take_step(step, found);
    }
    found
        .into_iter()
        .map(json::text)
        .chain(in_strings)
        .collect()
}
