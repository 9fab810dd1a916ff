//! Paths such as `$.customer.id`, `$.lines[0].sku`, `$.lines[*].sku` and `$["a key"]`.

use super::json;

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Key(String),
    Index(usize),
    Any,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Path(pub Vec<Step>);

fn is_plain(c: char) -> bool {
    c.is_alphanumeric() || "_-@$#".contains(c)
}

impl Path {
    /// Reads a path from the start of `text`, and gives back the rest.
    pub fn read(text: &str) -> Result<(Self, &str), &'static str> {
        let (mut rest, mut steps) = (
            text.strip_prefix('$')
                .ok_or("a path starts with $, as in $.customer.id")?,
            Vec::new(),
        );
        loop {
            let (step, after) = if let Some(after) =
                rest.strip_prefix(".*").or(rest.strip_prefix("[*]"))
            {
                (Step::Any, after)
            } else if let Some(after) = rest.strip_prefix('.') {
                let (key, after) =
                    after.split_at(after.find(|c| !is_plain(c)).unwrap_or(after.len()));
                (
                    Step::Key(
                        Some(key)
                            .filter(|key| !key.is_empty())
                            .ok_or("a key must follow each dot")?
                            .into(),
                    ),
                    after,
                )
            } else if let Some(after) = rest.strip_prefix('[') {
                let mut strings = serde_json::Deserializer::from_str(after).into_iter::<String>();
                let (step, length) = match strings.next() {
                    Some(Ok(key)) => (Step::Key(key), strings.byte_offset()),
                    _ => {
                        let digits = after.split(']').next().unwrap_or_default();
                        (
                            Step::Index(digits.parse().map_err(
                                |_| "brackets take a number, * or a key in double quotes",
                            )?),
                            digits.len(),
                        )
                    }
                };
                (
                    step,
                    after[length..].strip_prefix(']').ok_or("a ] is missing")?,
                )
            } else {
                return Ok((Self(steps), rest));
            };
            if steps.len() == json::MOST_DEPTH {
                return Err("a path has at most 32 steps");
            }
            steps.push(step);
            rest = after;
        }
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

    /// Every value at this path, as slices of `payload` in the order written.
    pub fn find<'a>(&self, payload: &'a str) -> Vec<&'a str> {
        find(&self.0, payload)
    }
}

pub(super) fn find<'a>(steps: &[Step], payload: &'a str) -> Vec<&'a str> {
    let mut found = vec![payload.trim()];
    for step in steps {
        let mut next = Vec::new();
        for value in found {
            if let Some(members) = json::object(value) {
                let wanted = |key: &str| {
                    matches!(step, Step::Any)
                        || matches!(step, Step::Key(name) if *name == json::text(key))
                };
                next.extend(
                    members
                        .0
                        .into_iter()
                        .filter(|(key, _)| wanted(key))
                        .map(|(_, value)| value),
                );
            } else if let Some(items) = json::array(value) {
                next.extend(
                    items
                        .into_iter()
                        .enumerate()
                        .filter(|(at, _)| [Step::Any, Step::Index(*at)].contains(step))
                        .map(|(_, item)| item),
                );
            }
        }
        found = next;
    }
    found
}
