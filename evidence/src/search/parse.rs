//! Reads a query. Whatever is unclear is an error, because a selection may follow.

use chrono::FixedOffset;
use model::{ErrorKind, Evidence, Result, Time, words::clip};
use regex::RegexBuilder;

use super::{
    Field, Flag, Needle, Node, Query, Test,
    compare::{Comparison, Operator, number},
    moment::Moment,
};
use crate::payload::{Path, json};

const MOST_BYTES: usize = 4000;
const MOST_DEPTH: usize = 8;
const FIELDS: &str = "use $.path, attr.NAME, group, cause, error, evidence, source, shape, task, id, job, is, age, sent or receives, or put the text in double quotes";
const TIMES: &str = "write a time like 2027-01-02, 2027-01-02 15:00 or 2027-01-02T15:00+01:00";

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
    let ((value, is_quoted), rest) = match Moment::split_spaced(text) {
        Some((moment, rest)) => ((moment.to_owned(), false), rest),
        None => value(text)?,
    };
    if !is_quoted && value.contains(['=', '<', '>']) {
        return Err("a value with =, < or > in it needs double quotes".into());
    }
    let is_moment = Moment::parse(&value).is_some();
    let is_spaced = !is_quoted && value.contains(char::is_whitespace);
    if (is_moment && Moment::goes_on_in(rest)) || (is_spaced && !is_moment) {
        return Err(TIMES.into());
    }
    Ok(((value, is_quoted), rest))
}

fn operator(text: &str) -> Option<(Operator, &str)> {
    let text = text.trim_start();
    Operator::SPELLINGS.iter().find_map(|(spelling, operator)| {
        Some((*operator, text.strip_prefix(spelling)?.trim_start()))
    })
}

fn any_case(text: &str) -> Result<Needle, String> {
    if text.is_empty() {
        return Err("the quotes are empty".into());
    }
    let regex = RegexBuilder::new(&regex::escape(text))
        .case_insensitive(true)
        .build()
        .map_err(|error| error.to_string())?;
    Ok(Needle {
        typed: text.into(),
        regex,
    })
}

fn field_test(field: Field, rest: &str) -> Read<'_, Test> {
    let Some((operator, rest)) = operator(rest) else {
        return Ok((Test::Field(field, None), rest));
    };
    let ((value, quoted), rest) = operand(rest)?;
    if operator.orders() && !quoted && number(&value).is_none() && Moment::parse(&value).is_none() {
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
                Moment::at(at),
            )
        }
        ("age", _) => return Err("age takes < or >".into()),
        ("sent", Contains) => return Err("sent takes =, < or >".into()),
        ("sent", _) => Test::Sent(operator, Moment::parse(&value).ok_or(TIMES)?),
        ("receives", _) => Test::Receives(
            operator,
            value.parse().map_err(|_| "receives takes a whole number")?,
        ),
        ("id", Equal) => Test::Id(value),
        ("group", Equal) => Test::Group(value),
        ("source", Equal) => Test::Source(value),
        ("shape", Equal) => Test::Shape(value),
        ("cause", Equal) => Test::Cause(value.parse().ok()),
        ("task", Equal) => Test::Task(value),
        ("error", Equal | Contains) => Test::Error(any_case(&value)?),
        ("evidence", Equal) => match &*value.to_lowercase() {
            "unread" => Test::Is(Flag::LogsUnread),
            "guess" | "guessed" => Test::Evidence(Evidence::Likely),
            name => Test::Evidence(
                name.parse()
                    .map_err(|_| "evidence: takes stated, logged, likely, none or unread")?,
            ),
        },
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
    let ((word, is_quoted), rest) = value(text)?;
    if !is_quoted && (["OR", "AND"].contains(&&*word)) {
        return Err(format!("{word} needs a term on each side"));
    }
    if !is_quoted && (["NOT", "||", "|"].contains(&&*word) || word.starts_with('!')) {
        return Err(
            "write OR for either and - for not, or put the text in double quotes to search for it"
                .into(),
        );
    }
    // Negated, a mistyped field would be text that no message has, and so match them all.
    if !is_quoted && negated && (word.contains(['=', '<', '>']) || word.starts_with(['$', '-'])) {
        return Err(FIELDS.into());
    }
    Ok((Test::Text(any_case(&word)?), rest))
}

/// Why a query cannot be read, and from where.
struct Mistake<'a> {
    at: &'a str,
    why: String,
}

struct Parser<'a> {
    rest: &'a str,
    now: Time,
    depth: usize,
    /// Inside a negated group, a mistyped field is as dangerous as in a negated term.
    negations: usize,
    /// For each time sent that names no zone, how much of the query comes after its term.
    zoneless: Vec<usize>,
}

impl<'a> Parser<'a> {
    fn new(query: &'a str, now: Time) -> Self {
        Self {
            rest: query,
            now,
            depth: 0,
            negations: 0,
            zoneless: Vec::new(),
        }
    }

    fn mistake(&self, why: &str) -> Mistake<'a> {
        Mistake {
            at: self.rest,
            why: why.into(),
        }
    }

    fn take(&mut self, word: &str) -> bool {
        let Some(rest) = self.rest.strip_prefix(word) else {
            return false;
        };
        self.rest = rest;
        true
    }

    fn group(&mut self) -> Result<Node, Mistake<'a>> {
        if self.depth == MOST_DEPTH {
            return Err(self.mistake("brackets go at most 8 deep"));
        }
        let opening = self.mistake("the closing bracket is missing");
        self.take("(");
        self.depth += 1;
        let nodes = self.nodes()?;
        self.depth -= 1;
        if nodes.is_empty() {
            return Err(Mistake {
                why: "the brackets are empty".into(),
                ..opening
            });
        }
        if self.take(")") {
            Ok(Node::All(nodes))
        } else {
            Err(opening)
        }
    }

    fn term(&mut self, start: &'a str) -> Result<Node, Mistake<'a>> {
        let read = |text| {
            test(text, self.negations > 0, self.now).map_err(|why| Mistake { at: start, why })
        };
        let mut text = self.rest;
        if self.depth > 0 {
            // A bare word would take the brackets that close after it.
            let word_ends = text.match_indices(')').map(|(at, _)| at).filter(|at| {
                let after = text[*at..].trim_start_matches(')');
                after.is_empty() || after.starts_with(char::is_whitespace)
            });
            let mut shorter = word_ends.map(|end| &text[..end]);
            text = shorter
                .find(|shorter| read(shorter).is_ok())
                .unwrap_or(text);
        }
        let (test, after) = read(text)?;
        self.rest = &self.rest[text.len() - after.len()..];
        if matches!(test, Test::Sent(_, moment) if !moment.has_zone) {
            self.zoneless.push(self.rest.len());
        }
        Ok(Node::Test {
            test,
            written: start[..start.len() - self.rest.len()].into(),
        })
    }

    fn node(&mut self) -> Result<Node, Mistake<'a>> {
        let start = self.rest;
        let is_negated = self.take("-");
        self.negations += usize::from(is_negated);
        let node = if self.rest.starts_with('(') {
            self.group()?
        } else {
            self.term(start)?
        };
        self.negations -= usize::from(is_negated);
        match self.rest.chars().next() {
            Some(stray) if !stray.is_whitespace() && (stray != ')' || self.depth == 0) => {
                Err(Mistake {
                    at: start,
                    why: format!("{stray} is out of place"),
                })
            }
            _ if is_negated => Ok(Node::Not(Box::new(node))),
            _ => Ok(node),
        }
    }

    /// Nodes that must all be true. People disagree on whether AND or OR binds tighter, so a mix takes brackets.
    fn nodes(&mut self) -> Result<Vec<Node>, Mistake<'a>> {
        let mut nodes = Vec::new();
        let mut is_either = false;
        loop {
            self.rest = self.rest.trim_start();
            if self.rest.is_empty() || (self.depth > 0 && self.rest.starts_with(')')) {
                return Ok(if is_either {
                    vec![Node::Any(nodes)]
                } else {
                    nodes
                });
            }
            let mixed =
                self.mistake("a query with both AND and OR needs brackets, as in (a OR b) c");
            let follows_or = !nodes.is_empty() && self.take("OR ");
            if nodes.len() > 1 && follows_or != is_either {
                return Err(mixed);
            }
            is_either = follows_or;
            if !follows_or {
                self.take("AND ");
            }
            self.rest = self.rest.trim_start();
            nodes.push(self.node()?);
        }
    }
}

/// A query that matches what both `query` and `term` do.
pub fn narrowed(query: &str, term: &str) -> String {
    let is_either = Query::parse(query, Time::default())
        .is_ok_and(|query| matches!(query.0[..], [Node::Any(_)]));
    match query.trim() {
        "" => term.into(),
        query if is_either && !term.is_empty() => format!("({query}) {term}"),
        query => format!("{query} {term}").trim_end().into(),
    }
}

/// The query with this zone written after each time sent that has none, so that it means the same wherever it goes.
pub fn in_zone(query: &str, zone: FixedOffset) -> String {
    let mut parser = Parser::new(query, Time::default());
    let mut zoned = query.to_owned();
    if query.len() <= MOST_BYTES && parser.nodes().is_ok() {
        for after in parser.zoneless.into_iter().rev() {
            let term = query[..query.len() - after].trim_end_matches(['"', '\'', '”']);
            zoned.insert_str(term.len(), &zone.to_string());
        }
    }
    zoned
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
        let mut parser = Parser::new(query, now);
        parser.nodes().map(Self).map_err(|Mistake { at, why }| {
            let column = query[..query.len() - at.len()].chars().count() + 1;
            let word = clip(at.split_whitespace().next().unwrap_or_default(), 60);
            let message =
                format!("The query has a mistake at character {column}, “{word}”: {why}.");
            ErrorKind::Invalid.error(message, "Nothing was selected.")
        })
    }
}
