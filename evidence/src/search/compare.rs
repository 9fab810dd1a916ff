//! Compares a field with what was typed. Numbers compare exactly, however large, and dates as times.

use std::cmp::Ordering;

use bigdecimal::BigDecimal;

use super::{Truth, masked::could_be, moment::Moment};
use crate::payload::MASK;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Operator {
    Equal,
    NotEqual,
    Less,
    AtMost,
    Greater,
    AtLeast,
    Contains,
}

impl Operator {
    /// Longest first, so that `<=` is not read as `<`.
    pub const SPELLINGS: [(&str, Self); 9] = [
        ("==", Self::Equal),
        ("!=", Self::NotEqual),
        ("<=", Self::AtMost),
        (">=", Self::AtLeast),
        ("=", Self::Equal),
        (":", Self::Equal),
        ("<", Self::Less),
        (">", Self::Greater),
        ("~", Self::Contains),
    ];

    pub fn accepts(self, ordering: Ordering) -> bool {
        match self {
            Self::Equal | Self::Contains => ordering.is_eq(),
            Self::NotEqual => ordering.is_ne(),
            Self::Less => ordering.is_lt(),
            Self::AtMost => ordering.is_le(),
            Self::Greater => ordering.is_gt(),
            Self::AtLeast => ordering.is_ge(),
        }
    }

    pub fn orders(self) -> bool {
        !matches!(self, Self::Equal | Self::NotEqual | Self::Contains)
    }
}

/// Only what JSON calls a number, so that the id `007` is not the id `7`. The bounds keep comparing cheap.
pub(super) fn number(text: &str) -> Option<BigDecimal> {
    let short = text.len() <= 100
        && text
            .split_once(['e', 'E'])
            .is_none_or(|(_, exponent)| exponent.len() <= 4);
    (short
        && text.starts_with(|c: char| c == '-' || c.is_ascii_digit())
        && crate::payload::json::is_valid(text))
    .then(|| text.parse().ok())?
}

#[derive(Clone)]
enum Wanted {
    Number(BigDecimal),
    Moment(Moment),
    /// In lower case.
    Text(String),
}

#[derive(Clone)]
pub(super) struct Comparison {
    operator: Operator,
    typed: String,
    wanted: Wanted,
}

impl Comparison {
    pub fn new(operator: Operator, value: &str, quoted: bool) -> Self {
        let is_text = operator == Operator::Contains || (quoted && !operator.orders());
        let wanted = match (number(value), Moment::parse(value)) {
            (Some(number), _) if !is_text => Wanted::Number(number),
            (_, Some(moment)) if !is_text => Wanted::Moment(moment),
            _ => Wanted::Text(value.to_lowercase()),
        };
        Self {
            operator,
            typed: value.into(),
            wanted,
        }
    }

    /// The value that it looks for, unless that is only a bound.
    pub fn sought(&self) -> Option<&str> {
        (!self.operator.orders()).then_some(&self.typed)
    }

    pub fn excludes(&self) -> bool {
        self.operator == Operator::NotEqual
    }

    fn accepts(&self, value: &str) -> bool {
        let operator = self.operator;
        match &self.wanted {
            Wanted::Number(wanted) => {
                number(value).map_or(self.excludes(), |it| operator.accepts(it.cmp(wanted)))
            }
            Wanted::Moment(wanted) => {
                Moment::millis_of(value).map_or(self.excludes(), |it| wanted.accepts(operator, it))
            }
            Wanted::Text(wanted) if operator == Operator::Contains => {
                value.to_lowercase().contains(wanted)
            }
            Wanted::Text(wanted) => operator.accepts(value.to_lowercase().cmp(wanted)),
        }
    }

    /// `is_masked` says that masks changed the message that has this value.
    pub fn truth(&self, value: &str, is_masked: bool) -> Truth {
        let is_accepted = self.accepts(value);
        let is_hidden = is_masked
            && value.contains(MASK)
            && match self.operator {
                Operator::Contains => !is_accepted,
                Operator::Equal | Operator::NotEqual => {
                    could_be(&value.to_lowercase(), &self.typed.to_lowercase())
                }
                _ => true,
            };
        Truth::of_search(is_accepted && !is_hidden, || is_hidden)
    }
}
