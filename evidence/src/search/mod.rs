//! The query language of the search box, `--where` and selections.

mod compare;
mod content;
mod masked;
mod moment;
mod parse;

use compare::{Comparison, Operator};
pub use content::Content;
use model::{Evidence, Message};
use moment::Moment;
pub use parse::{in_zone, narrowed, quoted};
use regex::Regex;

use crate::{causes::CauseId, payload::Path};

/// What is known of a message without reading its body.
#[derive(Default)]
pub struct Facts<'a> {
    pub id: &'a str,
    pub sent_at: i64,
    pub receives: u32,
    pub group: Option<&'a str>,
    pub source: Option<&'a str>,
    pub shape: &'a str,
    pub task: Option<&'a str>,
    /// Every id that its cause goes by.
    pub cause_ids: &'a [CauseId],
    /// The ids that its cause had in an earlier release.
    pub earlier_cause_ids: &'a [CauseId],
    pub evidence: Evidence,
    /// Its consumer's logs were not read, so it may have an error that is not known.
    pub logs_unread: bool,
    /// Its cause's title and its own error, if it has them.
    pub errors: [&'a str; 2],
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
    LogsUnread,
}

/// A message attribute, or a path into the payload.
#[derive(Clone)]
pub enum Field {
    Attribute(String),
    Path(Path),
}

/// Text to look for, in any case.
#[derive(Clone)]
struct Needle {
    typed: String,
    regex: Regex,
}

#[derive(Clone)]
enum Test {
    Text(Needle),
    /// With no comparison, the field need only exist.
    Field(Field, Option<Comparison>),
    Id(String),
    Group(String),
    Source(String),
    Shape(String),
    Task(String),
    /// None for an id that no cause could have.
    Cause(Option<CauseId>),
    Evidence(Evidence),
    Error(Needle),
    Job(i64),
    Sent(Operator, Moment),
    Receives(Operator, u32),
    Is(Flag),
}

#[derive(Clone)]
enum Node {
    Test { test: Test, written: String },
    Not(Box<Node>),
    All(Vec<Node>),
    Any(Vec<Node>),
}

/// Parts that must all be true.
#[derive(Clone, Default)]
pub struct Query(Vec<Node>);

/// A message matches only what is known to be true of it, so negating what is unknown selects nothing.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Truth {
    No,
    Unknown,
    Yes,
}

impl Truth {
    fn of_all(parts: impl Iterator<Item = Self>) -> Self {
        let mut weakest = Self::Yes;
        for part in parts {
            weakest = weakest.min(part);
            if weakest == Self::No {
                break;
            }
        }
        weakest
    }

    /// For a search of something that may have been out of reach.
    fn of_search(is_found: bool, was_out_of_reach: impl FnOnce() -> bool) -> Self {
        if is_found {
            Self::Yes
        } else if was_out_of_reach() {
            Self::Unknown
        } else {
            Self::No
        }
    }
}

impl Test {
    fn reads_content(&self) -> bool {
        matches!(self, Self::Text(_) | Self::Field(..))
    }

    fn needs_causes(&self) -> bool {
        matches!(
            self,
            Self::Cause(_)
                | Self::Evidence(_)
                | Self::Error(_)
                | Self::Is(Flag::Bystander | Flag::LogsUnread)
        )
    }

    fn on_facts(&self, facts: &Facts) -> bool {
        match self {
            Self::Text(_) | Self::Field(..) => false,
            Self::Id(id) => facts.id.eq_ignore_ascii_case(id),
            Self::Group(group) => facts.group.unwrap_or_default() == group,
            Self::Source(name) => model::short_name(facts.source.unwrap_or_default()) == name,
            Self::Shape(shape) => facts.shape == shape,
            Self::Task(task) => facts.task.unwrap_or_default() == task,
            Self::Cause(id) => id.is_some_and(|id| {
                facts.cause_ids.contains(&id) || facts.earlier_cause_ids.contains(&id)
            }),
            Self::Evidence(evidence) => facts.evidence == *evidence,
            Self::Error(text) => facts.errors.iter().any(|error| text.regex.is_match(error)),
            Self::Job(job) => facts.job == Some(*job),
            Self::Sent(operator, moment) => moment.accepts(*operator, facts.sent_at),
            Self::Receives(operator, count) => operator.accepts(facts.receives.cmp(count)),
            Self::Is(Flag::Duplicate) => facts.duplicate,
            Self::Is(Flag::Bystander) => facts.bystander,
            Self::Is(Flag::CameBack) => facts.came_back,
            Self::Is(Flag::LogsUnread) => facts.logs_unread,
        }
    }

    fn truth(&self, facts: &Facts, content: Option<&Content>) -> Truth {
        match (self, content) {
            (Self::Text(Needle { regex, .. }), Some(content)) => {
                let is_id = regex.as_str().len() >= 8 && regex.is_match(facts.id);
                Truth::of_search(is_id || content.contains(regex), || {
                    content.is_masked() || content.is_unreadable()
                })
            }
            (Self::Field(field, comparison), Some(content)) => {
                let of_value = |value: &str| match comparison {
                    Some(comparison) => comparison.truth(value, content.is_masked()),
                    None => Truth::Yes,
                };
                let is_out_of_reach = || match field {
                    Field::Path(path) => content.is_unreadable() || content.may_hide(path),
                    Field::Attribute(_) => false,
                };
                let best = content.values(field).iter().map(|it| of_value(it)).max();
                best.unwrap_or_else(|| Truth::of_search(false, is_out_of_reach))
            }
            (Self::Group(wanted), _) => Truth::of_search(self.on_facts(facts), || {
                masked::could_be(facts.group.unwrap_or_default(), wanted)
            }),
            (Self::Error(_) | Self::Cause(_), _) => {
                Truth::of_search(self.on_facts(facts), || facts.logs_unread)
            }
            _ => Truth::of_search(self.on_facts(facts), || self.reads_content()),
        }
    }
}

impl Node {
    fn truth(&self, facts: &Facts, content: Option<&Content>) -> Truth {
        let until = |nodes: &[Self], decisive: Truth, otherwise: Truth| {
            let mut so_far = otherwise;
            for truth in nodes.iter().map(|node| node.truth(facts, content)) {
                if truth == decisive {
                    return truth;
                }
                if truth == Truth::Unknown {
                    so_far = truth;
                }
            }
            so_far
        };
        match self {
            Self::Test { test, .. } => test.truth(facts, content),
            Self::All(nodes) => until(nodes, Truth::No, Truth::Yes),
            Self::Any(nodes) => until(nodes, Truth::Yes, Truth::No),
            Self::Not(node) => match node.truth(facts, content) {
                Truth::Yes => Truth::No,
                Truth::Unknown => Truth::Unknown,
                Truth::No => Truth::Yes,
            },
        }
    }

    fn terms<'a>(&'a self, is_negated: bool, found: &mut Vec<Term<'a>>) {
        match self {
            Self::Test { test, written } => found.push(Term {
                test,
                written,
                is_negated,
            }),
            Self::Not(node) => node.terms(!is_negated, found),
            Self::All(nodes) | Self::Any(nodes) => {
                nodes.iter().for_each(|node| node.terms(is_negated, found))
            }
        }
    }

    fn has(&self, is_wanted: &impl Fn(&Test) -> bool) -> bool {
        match self {
            Self::Test { test, .. } => is_wanted(test),
            Self::Not(node) => node.has(is_wanted),
            Self::All(nodes) | Self::Any(nodes) => nodes.iter().any(|node| node.has(is_wanted)),
        }
    }

    fn reads_content(&self) -> bool {
        self.has(&Test::reads_content)
    }
}

struct Term<'a> {
    test: &'a Test,
    written: &'a str,
    is_negated: bool,
}

/// A negated term that names something no message has. It would match everything, and is most likely a typo.
pub enum Suspect<'a> {
    /// Whether a message has it.
    Fact(Box<dyn Fn(&Facts) -> bool + 'a>),
    Field(&'a Field),
}

impl Query {
    fn terms(&self) -> Vec<Term<'_>> {
        let mut terms = Vec::new();
        self.0.iter().for_each(|node| node.terms(false, &mut terms));
        terms
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn reads_content(&self) -> bool {
        self.0.iter().any(Node::reads_content)
    }

    /// Whether [`Self::on_content`] gives the same answer for as long as the message exists.
    pub fn content_alone_decides(&self) -> bool {
        !self
            .0
            .iter()
            .any(|node| node.reads_content() && node.has(&|test| !test.reads_content()))
    }

    pub fn needs_causes(&self) -> bool {
        self.0.iter().any(|node| node.has(&Test::needs_causes))
    }

    pub fn cause_ids(&self) -> impl Iterator<Item = CauseId> {
        self.terms().into_iter().filter_map(|term| match term.test {
            Test::Cause(id) => *id,
            _ => None,
        })
    }

    /// Whether each message can be judged alone, as a sweep meets it.
    pub fn stands_alone(&self) -> bool {
        let needs_a_scan = |test: &Test| {
            test.needs_causes()
                || matches!(
                    test,
                    Test::Is(_)
                        | Test::Shape(_)
                        | Test::Task(_)
                        | Test::Job(_)
                        | Test::Receives(..)
                )
        };
        self.terms()
            .iter()
            .all(|term| !term.is_negated && !needs_a_scan(term.test))
    }

    pub fn suspects(&self) -> Vec<(&str, Suspect<'_>)> {
        let negated = self.terms().into_iter().filter(|term| term.is_negated);
        let suspects = negated.filter_map(|Term { test, written, .. }| match test {
            Test::Cause(_)
            | Test::Id(_)
            | Test::Group(_)
            | Test::Source(_)
            | Test::Shape(_)
            | Test::Task(_)
            | Test::Error(_)
            | Test::Job(_) => Some((
                written,
                Suspect::Fact(Box::new(|facts| test.on_facts(facts))),
            )),
            Test::Field(field, _) => Some((written, Suspect::Field(field))),
            _ => None,
        });
        suspects.collect()
    }

    /// Judges the parts that need no content.
    pub fn on_facts(&self, facts: &Facts) -> Truth {
        let parts = self.0.iter().filter(|node| !node.reads_content());
        Truth::of_all(parts.map(|node| node.truth(facts, None)))
    }

    /// Judges the other parts.
    pub fn on_content(&self, facts: &Facts, content: &Content) -> Truth {
        let parts = self.0.iter().filter(|node| node.reads_content());
        Truth::of_all(parts.map(|node| node.truth(facts, Some(content))))
    }

    /// For a query that [`Self::stands_alone`].
    pub fn accepts(&self, message: &Message, content: &Content) -> bool {
        let facts = Facts {
            id: &message.id,
            sent_at: message.sent_at.timestamp_millis(),
            receives: message.receives,
            group: message.group.as_deref(),
            source: message.source.as_deref(),
            ..Facts::default()
        };
        self.on_facts(&facts) == Truth::Yes && self.on_content(&facts, content) == Truth::Yes
    }
}

#[cfg(test)]
mod tests {
    use model::Attribute;

    use super::*;

    fn finds(query: &str) -> bool {
        let payload = r#"{"id":9007199254740993,"amount":10.10,"who":"Zo\u00eb \u6771\u4eac","l":[{"s":"A"},{"s":"b c"}],"a key":null,"due":"2027-01-02T23:30:00-05:00","epoch":1798857000}"#;
        let body = serde_json::json!({"Type": "Notification", "TopicArn": "t", "Message": payload, "MessageAttributes": {"tier": {"Value": "gold"}}});
        let message = Message {
            body: body.to_string(),
            attributes: [("tenant".into(), Attribute::new("String", "Acme"))].into(),
            group: Some("eu".into()),
            sent_at: "2027-01-02T02:30:20.5Z".parse().unwrap(),
            receives: 4,
            ..Message::default()
        };
        Query::parse(query, "2027-01-02T05:00:00Z".parse().unwrap())
            .unwrap()
            .accepts(&message, &Content::of(&message, None))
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
            "zeta OR acme",
            "(zeta OR $.amount=10.1) group:eu",
            "group:us OR (acme receives=4)",
            "-(zeta OR group:us)",
            "$..s=A",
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
            "zeta OR group:us",
            "(zeta OR acme) group:us",
            "-(zeta OR acme)",
        ];
        missing
            .iter()
            .for_each(|query| assert!(!finds(query), "{query}"));
    }

    #[test]
    fn times_compare_as_times_however_they_are_written() {
        let cases = [
            ("sent>2027-01-02 02:00", true),
            ("sent>2027-01-02 2:31", false),
            (
                "(sent>2027-01-02 02:00 OR zeta) (sent<2027-01-02 03:00)",
                true,
            ),
            ("sent>2027-01-02 03:00 +01:00 acme", true),
            ("sent<2027-01-01 22:00 -05:00", true),
            ("sent=2027-01-02 02:30 UTC", true),
            ("sent=2027-01-02T02:30", true),
            ("sent=2027-01-02T02:30:20", true),
            ("sent=2027-01-02T02:30:21", false),
            ("sent>2027-01-02T02:30", true),
            ("sent=2027-01-01-05:00", true),
            ("$.due>2027-01-03T04:00Z", true),
            ("$.due<2027-01-03 04:00", false),
            ("$.due=2027-01-03T05:30+01:00", true),
            ("$.due=\"2027-01-03\"", false),
            ("$.epoch=2027-01-02", true),
            ("$.who>2027-01-02", false),
        ];
        for (query, expected) in cases {
            assert_eq!(finds(query), expected, "{query}");
        }
    }

    #[test]
    fn only_times_sent_that_name_no_zone_take_the_readers() {
        let zone = chrono::FixedOffset::west_opt(5 * 3600).unwrap();
        assert_eq!(
            in_zone(
                r#"(sent>2027-01-02 10:00) sent="2027-01-02" sent<2027-01-03T01:00Z "sent=2027-01-02" age<2h"#,
                zone
            ),
            r#"(sent>2027-01-02 10:00-05:00) sent="2027-01-02-05:00" sent<2027-01-03T01:00Z "sent=2027-01-02" age<2h"#
        );
    }

    #[test]
    fn a_mistake_is_pointed_at_and_never_runs() {
        let mistakes = [
            "\"open",
            "a b OR c",
            "a OR b c",
            "a OR",
            "OR a",
            "(a OR b",
            "()",
            "evidence:maybe",
            "-gruop:eu",
            "age>2",
            "age=2h",
            "sent<03/04/2027",
            "sent>2027-01-02 10:00 pm",
            "sent>2027-01-02 10am",
            "sent>2027-01-02 10:00 CET",
            "sent>2027-01-02 25:00",
            "sent~2027-01-02",
            "$.a=",
            "$.a>",
            "$...a",
            "receives>x",
            "-",
            "group:",
            "is:odd",
            "\"\"",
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
