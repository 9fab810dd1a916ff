//! The query language of the search box, `--where` and selections.

mod compare;
mod parse;

use std::{borrow::Cow, cell::OnceCell};

use compare::{Comparison, Operator};
use model::{Layer, Message};
pub use parse::quoted;
use regex::Regex;

use crate::payload::{Decoded, Path, decode, json};

/// What is known of a message without reading its body.
#[derive(Default)]
pub struct Facts<'a> {
    pub id: &'a str,
    pub sent_at: i64,
    pub receives: u32,
    pub group: Option<&'a str>,
    pub source: Option<&'a str>,
    pub shape: &'a str,
    pub cause: &'a str,
    pub job: Option<i64>,
    pub duplicate: bool,
    pub bystander: bool,
    pub came_back: bool,
}

#[derive(Clone, Copy)]
enum Flag {
    Duplicate,
    Bystander,
    CameBack,
}

/// A message attribute, or a path into the payload.
#[derive(Clone)]
pub enum Field {
    Attribute(String),
    Path(Path),
}

#[derive(Clone)]
enum Test {
    Text(Regex),
    /// With no comparison, the field need only exist.
    Field(Field, Option<Comparison>),
    Id(String),
    Group(String),
    Source(String),
    Shape(String),
    Cause(String),
    Job(i64),
    /// Against a span of milliseconds: `sent=2027-01-02` is that whole day.
    Sent(Operator, std::ops::Range<i64>),
    Receives(Operator, u32),
    Is(Flag),
}

#[derive(Clone)]
struct Term {
    negated: bool,
    test: Test,
    written: String,
}

#[derive(Clone, Default)]
pub struct Query(Vec<Term>);

/// A message's content, decoded only if a term needs it.
pub struct Content<'a> {
    body: &'a str,
    /// None when it has no attributes.
    message: Option<&'a Message>,
    /// It is known to have no envelope.
    bare: bool,
    decoded: OnceCell<Decoded<'a>>,
}

impl<'a> Content<'a> {
    pub fn new(body: &'a str, message: Option<&'a Message>, bare: bool) -> Self {
        Self {
            body,
            message,
            bare,
            decoded: OnceCell::new(),
        }
    }

    pub fn of(message: &'a Message) -> Self {
        Self::new(&message.body, Some(message), false)
    }

    fn decoded(&self) -> Option<&Decoded<'a>> {
        (!self.bare).then(|| self.decoded.get_or_init(|| decode(self.body)))
    }

    pub fn payload(&self) -> &str {
        self.decoded().map_or(self.body, |decoded| &decoded.payload)
    }

    /// Strings come unquoted. An SNS envelope's attributes count as the message's.
    pub fn values(&self, field: &Field) -> Vec<Cow<'_, str>> {
        match field {
            Field::Path(path) => path
                .find(self.payload())
                .into_iter()
                .map(json::text)
                .collect(),
            Field::Attribute(name) => {
                let in_envelope = || {
                    self.decoded()?
                        .envelope(Layer::Sns)?
                        .object("MessageAttributes")?
                        .object(name)?
                        .text("Value")
                };
                self.message
                    .and_then(|message| message.attribute(name))
                    .map(Cow::from)
                    .or_else(in_envelope)
                    .into_iter()
                    .collect()
            }
        }
    }

    fn contains(&self, text: &Regex) -> bool {
        let once_unescaped = |json: &str| {
            let mut found = false;
            if json.contains('\\') {
                json::tokens(json, &mut |token| {
                    found = found || text.is_match(&json::text(token))
                });
            }
            found
        };
        let attributes = self
            .message
            .into_iter()
            .flat_map(|message| &message.attributes);
        let mut attributes = attributes
            .flat_map(|(name, attribute)| [name, attribute.value()])
            .chain(self.message.and_then(|m| m.group.as_deref()));
        text.is_match(self.body)
            || attributes.any(|part| text.is_match(part))
            || once_unescaped(self.body)
            || self.decoded().is_some_and(|d| {
                d.texts()
                    .skip(1)
                    .any(|inner| text.is_match(inner) || once_unescaped(inner))
            })
    }
}

impl Test {
    /// None when it takes the message's content to tell.
    fn on_facts(&self, facts: &Facts) -> Option<bool> {
        Some(match self {
            Self::Text(_) | Self::Field(..) => return None,
            Self::Id(id) => facts.id.eq_ignore_ascii_case(id),
            Self::Group(group) => facts.group.unwrap_or_default() == group,
            Self::Source(name) => model::short_name(facts.source.unwrap_or_default()) == name,
            Self::Shape(shape) => facts.shape == shape,
            Self::Cause(id) => facts.cause == id,
            Self::Job(job) => facts.job == Some(*job),
            Self::Sent(operator, span) => operator.accepts(compare::within(facts.sent_at, span)),
            Self::Receives(operator, count) => operator.accepts(facts.receives.cmp(count)),
            Self::Is(Flag::Duplicate) => facts.duplicate,
            Self::Is(Flag::Bystander) => facts.bystander,
            Self::Is(Flag::CameBack) => facts.came_back,
        })
    }

    fn on_content(&self, id: &str, content: &Content) -> Option<bool> {
        match self {
            Self::Text(text) => {
                Some(content.contains(text) || (text.as_str().len() >= 8 && text.is_match(id)))
            }
            Self::Field(field, comparison) => Some(
                content
                    .values(field)
                    .iter()
                    .any(|value| comparison.as_ref().is_none_or(|c| c.accepts(value))),
            ),
            _ => None,
        }
    }
}

/// A negated term that names something no message has. It would match everything, and is most likely a typo.
pub enum Suspect<'a> {
    /// Whether a message has it.
    Fact(Box<dyn Fn(&Facts) -> bool + 'a>),
    Field(&'a Field),
}

impl Query {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn reads_content(&self) -> bool {
        self.0
            .iter()
            .any(|term| matches!(term.test, Test::Text(_) | Test::Field(..)))
    }

    pub fn needs_causes(&self) -> bool {
        self.0
            .iter()
            .any(|term| matches!(term.test, Test::Cause(_) | Test::Is(Flag::Bystander)))
    }

    /// Whether each message can be judged alone, as a sweep meets it.
    pub fn stands_alone(&self) -> bool {
        self.0.iter().all(|term| {
            !term.negated
                && !matches!(
                    term.test,
                    Test::Cause(_)
                        | Test::Is(_)
                        | Test::Shape(_)
                        | Test::Job(_)
                        | Test::Receives(..)
                )
        })
    }

    pub fn suspects(&self) -> impl Iterator<Item = (&str, Suspect<'_>)> {
        self.0
            .iter()
            .filter(|term| term.negated)
            .filter_map(|term| match &term.test {
                Test::Cause(_)
                | Test::Id(_)
                | Test::Group(_)
                | Test::Source(_)
                | Test::Shape(_)
                | Test::Job(_) => Some((
                    &*term.written,
                    Suspect::Fact(Box::new(|facts| term.test.on_facts(facts) == Some(true))),
                )),
                Test::Field(field, _) => Some((&*term.written, Suspect::Field(field))),
                _ => None,
            })
    }

    pub fn accepts_facts(&self, facts: &Facts) -> bool {
        self.0
            .iter()
            .all(|term| term.test.on_facts(facts) != Some(term.negated))
    }

    pub fn accepts_content(&self, id: &str, content: &Content) -> bool {
        self.0
            .iter()
            .all(|term| term.test.on_content(id, content) != Some(term.negated))
    }

    /// For a query that [`Self::stands_alone`].
    pub fn accepts(&self, message: &Message) -> bool {
        let (id, group, source) = (
            &message.id,
            message.group.as_deref(),
            message.source.as_deref(),
        );
        let facts = Facts {
            id,
            sent_at: message.sent_at.timestamp_millis(),
            receives: message.receives,
            group,
            source,
            ..Facts::default()
        };
        self.accepts_facts(&facts) && self.accepts_content(id, &Content::of(message))
    }
}

#[cfg(test)]
mod tests {
    use model::Attribute;

    use super::*;

    fn finds(query: &str) -> bool {
        let payload = r#"{"id":9007199254740993,"amount":10.10,"who":"Zo\u00eb \u6771\u4eac","l":[{"s":"A"},{"s":"b c"}],"a key":null}"#;
        let body = serde_json::json!({"Type": "Notification", "TopicArn": "t", "Message": payload, "MessageAttributes": {"tier": {"Value": "gold"}}});
        let message = Message {
            body: body.to_string(),
            attributes: [("tenant".into(), Attribute::new("String", "Acme"))].into(),
            group: Some("eu".into()),
            sent_at: "2027-01-02T02:30:00Z".parse().unwrap(),
            receives: 4,
            ..Message::default()
        };
        Query::parse(query, "2027-01-02T05:00:00Z".parse().unwrap())
            .unwrap()
            .accepts(&message)
    }

    #[test]
    fn terms_match_what_a_person_means() {
        let matching = [
            "ACME",
            "zoË",
            "東京",
            "\"b c\"",
            "$.id=9007199254740993",
            "$.id>9007199254740992",
            "$.amount=10.1",
            "$.amount < 11",
            "$.l[*].s=a",
            "$.l[1].s=\"b c\"",
            "$[\"a key\"]=null",
            "$.who",
            "-$.nobody",
            "attr.tenant=acme",
            "attr.tier=gold",
            "group:eu",
            "age>2h",
            "sent<2027-01-02T03:00Z",
            "sent=2027-01-02",
            "sent>2027-01-02T03:00+01:00",
            "receives>3 AND acme",
            "$.who~zo",
            "“b c”",
        ];
        matching
            .iter()
            .for_each(|query| assert!(finds(query), "{query}"));
        let missing = [
            "-acme",
            "$.id=9007199254740992",
            "$.amount>100",
            "$.who>5",
            "$.nobody!=1",
            "age<2h",
            "group:us",
            "acme zeta",
            "sent>2027-01-02",
        ];
        missing
            .iter()
            .for_each(|query| assert!(!finds(query), "{query}"));
    }

    #[test]
    fn a_mistake_is_pointed_at_and_never_runs() {
        let mistakes = [
            "\"open",
            "a OR b",
            "-gruop:eu",
            "age>2",
            "age=2h",
            "sent<03/04/2027",
            "$.a=",
            "$.a>",
            "$..a",
            "receives>x",
            "-",
            "group:",
            "is:odd",
            "\"\"",
            "(a)",
            "NOT a",
            "$.a>1OO",
            "$.a!==5",
            "$.a!= age>2h",
            "-$customer.id",
            "-order-id=5",
        ];
        for mistake in mistakes {
            assert!(
                Query::parse(mistake, chrono::Utc::now()).is_err(),
                "{mistake}"
            );
        }
        assert!(
            Query::parse("acme age>soon", chrono::Utc::now())
                .err()
                .unwrap()
                .message
                .contains("character 6, “age>soon”")
        );
    }
}
