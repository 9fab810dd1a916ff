//! Reads a query. Whatever is unclear is an error, because a selection may follow.

use std::ops::Range;

use chrono::{DateTime, NaiveDate};
use model::{ErrorKind, Result, Time, words::clip};
use regex::RegexBuilder;

use super::{
    Field, Flag, Query, Term, Test,
    compare::{Comparison, Operator, number},
};
use crate::payload::{Path, json};

const MOST_BYTES: usize = 4000;
const FIELDS: &str = "use $.path, attr.NAME, group, cause, source, shape, id, job, is, age, sent or receives, or put the text in double quotes";

type Read<'a, T> = Result<(T, &'a str), String>;

/// A value, written so that the parser reads it back.
pub fn quoted(value: &str) -> String {
    let plain = !value.is_empty()
        && value
            .chars()
            .all(|c| c.is_alphanumeric() || "-_.".contains(c));
    if plain {
        value.into()
    } else {
        json::quote(value)
    }
}

/// A bare word or a quoted string, and which of the two it was.
fn value(text: &str) -> Read<'_, (String, bool)> {
    const UNCLOSED: &str = "the closing quote is missing";
    let (value, rest) = match text.chars().next() {
        Some('"') => {
            let mut strings = serde_json::Deserializer::from_str(text).into_iter::<String>();
            let string = strings.next().ok_or(UNCLOSED)?.map_err(|e| {
                if e.is_eof() {
                    UNCLOSED
                } else {
                    "inside quotes, write a backslash twice"
                }
            })?;
            (string, &text[strings.byte_offset()..])
        }
        Some(open @ ('“' | '\'')) => {
            let (value, rest) = text[open.len_utf8()..]
                .split_once(if open == '“' { '”' } else { '\'' })
                .ok_or(UNCLOSED)?;
            (value.into(), rest)
        }
        _ => {
            let (word, rest) = text.split_at(text.find(char::is_whitespace).unwrap_or(text.len()));
            return if word.is_empty() {
                Err("a value is missing".into())
            } else {
                Ok(((word.into(), false), rest))
            };
        }
    };
    Ok(((value, true), rest))
}

/// What follows an operator. A bare one with an operator in it is a doubled sign, or the next term.
fn operand(text: &str) -> Read<'_, (String, bool)> {
    let read = value(text)?;
    if !read.0.1 && read.0.0.contains(['=', '<', '>']) {
        Err("a value with =, < or > in it needs double quotes".into())
    } else {
        Ok(read)
    }
}

fn operator(text: &str) -> Option<(Operator, &str)> {
    let text = text.trim_start();
    Operator::SPELLINGS.iter().find_map(|(spelling, operator)| {
        Some((*operator, text.strip_prefix(spelling)?.trim_start()))
    })
}

/// The span that a date or time names. Without a zone it is UTC.
fn instant(text: &str) -> Option<Range<i64>> {
    if let Ok(day) = text.parse::<NaiveDate>() {
        let start = day.and_hms_opt(0, 0, 0)?.and_utc().timestamp_millis();
        return Some(start..start + 86_400_000);
    }
    let text = text.to_uppercase().replace(' ', "T");
    let zoned = if text.get(11..)?.contains(['Z', '+', '-']) {
        text
    } else {
        text + "Z"
    };
    let at = ["%Y-%m-%dT%H:%M:%S%.f%#z", "%Y-%m-%dT%H:%M%#z"]
        .iter()
        .find_map(|format| DateTime::parse_from_str(&zoned, format).ok())?;
    Some(at.timestamp_millis()..at.timestamp_millis() + 1)
}

fn field_test(field: Field, rest: &str) -> Read<'_, Test> {
    let Some((operator, rest)) = operator(rest) else {
        return Ok((Test::Field(field, None), rest));
    };
    let ((value, quoted), rest) = operand(rest)?;
    if operator.orders() && !quoted && number(&value).is_none() && instant(&value).is_none() {
        return Err("< and > take a number, a date, or text in double quotes".into());
    }
    Ok((
        Test::Field(field, Some(Comparison::new(operator, &value, quoted))),
        rest,
    ))
}

fn named_test(name: &str, operator: Operator, value: String, now: Time) -> Result<Test, String> {
    use Operator::*;
    Ok(match (name, operator) {
        ("age", Less | AtMost | Greater | AtLeast) => {
            let age = humantime::parse_duration(&value)
                .map_err(|_| "an age needs a unit, as in 30m, 2h or 3d")?;
            let at = now
                .timestamp_millis()
                .saturating_sub(age.as_millis().min(1 << 60) as i64);
            Test::Sent(
                if matches!(operator, Less | AtMost) {
                    AtLeast
                } else {
                    Less
                },
                at..at + 1,
            )
        }
        ("age", _) => return Err("age takes < or >".into()),
        ("sent", _) => Test::Sent(
            operator,
            instant(&value).ok_or("write a time like 2027-01-02 or 2027-01-02T03:00Z")?,
        ),
        ("receives", _) => Test::Receives(
            operator,
            value.parse().map_err(|_| "receives takes a whole number")?,
        ),
        ("id", Equal) => Test::Id(value),
        ("group", Equal) => Test::Group(value),
        ("source", Equal) => Test::Source(value),
        ("shape", Equal) => Test::Shape(value),
        ("cause", Equal) => Test::Cause(value.to_lowercase()),
        ("job", Equal) => Test::Job(value.parse().map_err(|_| "job takes a job's number")?),
        ("is", Equal) => Test::Is(match &*value {
            "duplicate" => Flag::Duplicate,
            "bystander" => Flag::Bystander,
            "back" => Flag::CameBack,
            _ => return Err("is: takes duplicate, bystander or back".into()),
        }),
        _ => return Err(FIELDS.into()),
    })
}

impl Field {
    fn read(text: &str) -> Option<Read<'_, Self>> {
        if let Some(rest) = text.strip_prefix("attr.") {
            let (name, rest) = rest.split_at(
                rest.find(|c: char| !c.is_alphanumeric() && !"_-.".contains(c))
                    .unwrap_or(rest.len()),
            );
            return Some(if name.is_empty() {
                Err("an attribute's name is missing".into())
            } else {
                Ok((Self::Attribute(name.into()), rest))
            });
        }
        (text.starts_with("$.") || text.starts_with("$[")).then(|| {
            Path::read(text)
                .map(|(path, rest)| (Self::Path(path), rest))
                .map_err(Into::into)
        })
    }

    pub fn parse(text: &str) -> Result<Self> {
        match Self::read(text.trim()) {
            Some(Ok((field, ""))) => Ok(field),
            _ => Path::parse(text).map(Self::Path),
        }
    }
}

fn test(text: &str, negated: bool, now: Time) -> Read<'_, Test> {
    if let Some(field) = Field::read(text) {
        return field.and_then(|(field, rest)| field_test(field, rest));
    }
    let (name, rest) = text.split_at(
        text.find(|c: char| !c.is_ascii_alphabetic() && !"._".contains(c))
            .unwrap_or(text.len()),
    );
    if let Some((operator, rest)) = operator(rest)
        .filter(|_| !name.is_empty() && !text.starts_with("arn:") && !rest.starts_with("://"))
    {
        let ((value, _), rest) = operand(rest)?;
        return Ok((
            named_test(&name.to_lowercase(), operator, value, now)?,
            rest,
        ));
    }
    match value(text)? {
        ((word, false), _) if ["OR", "NOT", "||", "|"].contains(&&*word) || word.starts_with(['(', '!']) => {
            Err("terms are joined by AND only, and - negates one; put text in double quotes to search for it".into())
        }
        // Negated, a mistyped field would be text that no message has, and so match them all.
        ((word, false), _) if negated && (word.contains(['=', '<', '>']) || word.starts_with(['$', '-'])) => {
            Err(FIELDS.into())
        }
        ((word, _), _) if word.is_empty() => Err("the quotes are empty".into()),
        ((word, _), rest) => Ok((
            Test::Text(
                RegexBuilder::new(&regex::escape(&word)).case_insensitive(true).build().map_err(|e| e.to_string())?,
            ),
            rest,
        )),
    }
}

impl Query {
    /// Ages count back from `now`.
    pub fn parse(query: &str, now: Time) -> Result<Self> {
        if query.len() > MOST_BYTES {
            return Err(ErrorKind::TooLarge.error(
                "The query is over 4,000 bytes.",
                "Search for a shorter part of the text.",
            ));
        }
        let (mut terms, mut rest) = (Vec::new(), query.trim_start());
        while !rest.is_empty() {
            let (start, negated) = (
                rest.strip_prefix("AND ").unwrap_or(rest).trim_start(),
                |text: &str| text.starts_with('-'),
            );
            let read = test(
                start.strip_prefix('-').unwrap_or(start),
                negated(start),
                now,
            )
            .and_then(|(test, after)| match after.chars().next() {
                Some(stray) if !stray.is_whitespace() => Err(format!("{stray} is out of place")),
                _ => Ok((test, after)),
            });
            let (test, after) = read.map_err(|why| {
                let (column, word) = (
                    query[..query.len() - start.len()].chars().count() + 1,
                    start.split_whitespace().next().unwrap_or_default(),
                );
                ErrorKind::Invalid.error(
                    format!(
                        "The query has a mistake at character {column}, “{}”: {why}.",
                        clip(word, 60)
                    ),
                    "Nothing was selected.",
                )
            })?;
            terms.push(Term {
                negated: negated(start),
                test,
                written: start[..start.len() - after.len()].into(),
            });
            rest = after.trim_start();
        }
        Ok(Self(terms))
    }
}
