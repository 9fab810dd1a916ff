//! JSON as slices of its own text. Nothing is turned into numbers or maps, so every digit, duplicate key and
//! escape stays as it was written.

use std::{borrow::Cow, fmt, ops::Range};

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

/// Deeper values are treated as text. Each level is read again, so this also bounds the work.
pub const MOST_DEPTH: usize = 32;

/// An object's keys and values, both still in JSON.
pub struct Members<'a>(pub Vec<(&'a str, &'a str)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Collect;
        impl<'de> Visitor<'de> for Collect {
            type Value = Members<'de>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let mut members = Vec::with_capacity(8);
                while let Some((key, value)) = map.next_entry::<&RawValue, &RawValue>()? {
                    members.push((key.get(), value.get()));
                }
                Ok(Members(members))
            }
        }
        deserializer.deserialize_map(Collect)
    }
}

impl<'a> Members<'a> {
    /// The last value under this key, which is the one that most parsers keep.
    pub fn get(&self, key: &str) -> Option<&'a str> {
        self.0
            .iter()
            .rev()
            .find(|(name, _)| text(name) == key)
            .map(|(_, value)| *value)
    }

    pub fn text(&self, key: &str) -> Option<Cow<'a, str>> {
        self.get(key).filter(|value| *value != "null").map(text)
    }

    pub fn object(&self, key: &str) -> Option<Members<'a>> {
        object(self.get(key)?)
    }
}

pub fn object(json: &str) -> Option<Members<'_>> {
    json.trim_start()
        .starts_with('{')
        .then(|| serde_json::from_str(json).ok())?
}

pub fn array(json: &str) -> Option<Vec<&str>> {
    let items: Vec<&RawValue> = json
        .trim_start()
        .starts_with('[')
        .then(|| serde_json::from_str(json).ok())??;
    Some(items.into_iter().map(RawValue::get).collect())
}

/// The value that `text` starts with, whatever follows it.
pub fn first_value(text: &str) -> Option<&str> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    Some(values.next()?.ok()?.get())
}

pub fn is_valid(json: &str) -> bool {
    serde_json::from_str::<&RawValue>(json).is_ok()
}

pub fn is_container(json: &str) -> bool {
    json.trim_start().starts_with(['{', '[']) && is_valid(json)
}

/// A string's contents, or any other value as written.
pub fn text(value: &str) -> Cow<'_, str> {
    match value
        .strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'))
    {
        Some(inner) if inner.contains('\\') => {
            serde_json::from_str(value).map_or(inner.into(), Cow::Owned)
        }
        inner => inner.unwrap_or(value).into(),
    }
}

pub fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// Where a slice of `whole` lies in it.
pub fn span(whole: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr() as usize - whole.as_ptr() as usize;
    start..start + part.len()
}

/// Calls `visit` with each scalar, still in JSON, and the keys that lead to it. Arrays add no key.
pub fn leaves<'a>(json: &'a str, visit: &mut impl FnMut(&[Cow<'a, str>], &'a str)) {
    fn walk<'a>(
        json: &'a str,
        keys: &mut Vec<Cow<'a, str>>,
        depth: usize,
        visit: &mut impl FnMut(&[Cow<'a, str>], &'a str),
    ) {
        let Some(children) = children(json).filter(|_| depth < MOST_DEPTH) else {
            return visit(keys, json);
        };
        for (key, value) in children {
            keys.extend(key.map(text));
            walk(value, keys, depth + 1, visit);
            keys.truncate(keys.len() - usize::from(key.is_some()));
        }
    }
    walk(json, &mut Vec::new(), 0, visit);
}

/// Calls `visit` with each key and each scalar, still in JSON, in the order written.
pub fn tokens<'a>(json: &'a str, visit: &mut impl FnMut(&'a str)) {
    fn walk<'a>(json: &'a str, depth: usize, visit: &mut impl FnMut(&'a str)) {
        match children(json).filter(|_| depth < MOST_DEPTH) {
            Some(children) => children.into_iter().for_each(|(key, value)| {
                key.into_iter().for_each(&mut *visit);
                walk(value, depth + 1, visit);
            }),
            None => visit(json),
        }
    }
    walk(json, 0, visit);
}

/// An object's members, or an array's items, which have no key.
pub fn children(json: &str) -> Option<Vec<(Option<&str>, &str)>> {
    let members = object(json).map(|members| {
        members
            .0
            .into_iter()
            .map(|(key, value)| (Some(key), value))
            .collect()
    });
    members.or_else(|| Some(array(json)?.into_iter().map(|item| (None, item)).collect()))
}
