//! Compares a field with what was typed. Numbers compare exactly, however large.

use std::{cmp::Ordering, ops::Range};

use bigdecimal::BigDecimal;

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

pub(super) fn within(at: i64, span: &Range<i64>) -> Ordering {
    if span.contains(&at) {
        Ordering::Equal
    } else {
        at.cmp(&span.start)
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
pub(super) struct Comparison {
    operator: Operator,
    lowercase: String,
    number: Option<BigDecimal>,
}

impl Comparison {
    pub fn new(operator: Operator, value: &str, quoted: bool) -> Self {
        let number = number(value)
            .filter(|_| operator.orders() || (!quoted && operator != Operator::Contains));
        Self {
            operator,
            lowercase: value.to_lowercase(),
            number,
        }
    }

    pub fn accepts(&self, value: &str) -> bool {
        match (&self.number, self.operator) {
            (Some(wanted), operator) => number(value).map_or(operator == Operator::NotEqual, |n| {
                operator.accepts(n.cmp(wanted))
            }),
            (None, Operator::Contains) => value.to_lowercase().contains(&self.lowercase),
            (None, operator) => operator.accepts(value.to_lowercase().cmp(&self.lowercase)),
        }
    }
}
