//! Dates and times, as typed in a query or written in a payload.

use std::cmp::Ordering;

use chrono::{FixedOffset, NaiveDate, NaiveTime};

use super::compare::Operator;

const SECOND: i64 = 1000;
const MINUTE: i64 = 60 * SECOND;
const DAY: i64 = 1440 * MINUTE;

crate::pattern!(
    MOMENT,
    r"(?xi)^
    (?<day>[0-9]{4}-[0-9]{1,2}-[0-9]{1,2})
    (?: (?:T|\s+) (?<time>[0-9]{1,2}:[0-9]{2}) (?<seconds>:[0-9]{2})? (?<fraction>\.[0-9]+)? )?
    (?: \s* (?<zone>Z|UTC|GMT|[+-][0-9]{2}(?::?[0-9]{2})?) )?
    (?: \[ [\w/+-]+ \] )? # Java adds the zone's name.
    $"
);

// A date, and the time and zone that stand after it as words of their own.
crate::pattern!(
    SPACED,
    r"(?xi)^
    [0-9]{4}-[0-9]{1,2}-[0-9]{1,2}
    (?: (?:T|\s+) [0-9]{1,2}:[0-9]{2}\S* )?
    (?: \s+ (?:Z|UTC|GMT|[+-][0-9]{2}:[0-9]{2}|\+[0-9]{4}|-0[0-9][03]0) \S* )?"
);

// Left to be the next term, these would be text that no message has.
crate::pattern!(
    UNREAD_PART,
    r"^\s+(?:(?i:[0-9]{0,2}[ap]m)|[CEMP][SD]T|[CEW]ES?T|[BIJ]ST|AE[SD]T)(?:\s|$)"
);

/// A day, a minute, a second or a millisecond: as much as was written.
#[derive(Clone, Copy)]
pub(super) struct Moment {
    start: i64,
    length: i64,
    /// Without one, it is in UTC.
    pub has_zone: bool,
}

fn offset(zone: &str) -> Option<FixedOffset> {
    match zone.len() {
        _ if !zone.starts_with(['+', '-']) => FixedOffset::east_opt(0),
        3 => format!("{zone}:00").parse().ok(),
        _ => zone.parse().ok(),
    }
}

impl Moment {
    pub fn at(millis: i64) -> Self {
        Self {
            start: millis,
            length: 1,
            has_zone: true,
        }
    }

    pub fn parse(text: &str) -> Option<Self> {
        let parts = MOMENT.captures(text)?;
        let part = |name| parts.name(name).map(|part| part.as_str());
        let day: NaiveDate = part("day")?.parse().ok()?;
        let time = format!(
            "{}{}{}",
            part("time").unwrap_or("00:00"),
            part("seconds").unwrap_or(":00"),
            part("fraction").unwrap_or_default()
        );
        let time: NaiveTime = time.parse().ok()?;
        let zone = offset(part("zone").unwrap_or("Z"))?;
        let start = day.and_time(time).and_local_timezone(zone).single()?;
        let length = match (part("time"), part("seconds"), part("fraction")) {
            (None, ..) => DAY,
            (_, None, _) => MINUTE,
            (_, _, None) => SECOND,
            _ => 1,
        };
        Some(Self {
            start: start.timestamp_millis(),
            length,
            has_zone: part("zone").is_some(),
        })
    }

    /// The time in a payload's value: a date, or seconds or milliseconds since the epoch.
    pub fn millis_of(value: &str) -> Option<i64> {
        match (value.parse::<i64>(), value.len()) {
            (Ok(seconds), 10) => Some(seconds * SECOND),
            (Ok(millis), 13) => Some(millis),
            _ => Self::parse(value).map(|moment| moment.start),
        }
    }

    /// Splits off a date that has spaces in it and no quotes around it.
    pub fn split_spaced(text: &str) -> Option<(&str, &str)> {
        let (moment, rest) = text.split_at(SPACED.find(text)?.end());
        moment
            .contains(char::is_whitespace)
            .then_some((moment, rest))
    }

    /// Whether what follows a time is more of it, such as `pm` or `CET`.
    pub fn goes_on_in(rest: &str) -> bool {
        UNREAD_PART.is_match(rest)
    }

    /// `=17:00` is that whole minute, while `>17:00` starts as the clock strikes. A day is always whole.
    pub fn accepts(self, operator: Operator, millis: i64) -> bool {
        let is_whole = self.length == DAY || !operator.orders();
        let is_within = (self.start..self.start + self.length).contains(&millis);
        operator.accepts(if is_whole && is_within {
            Ordering::Equal
        } else {
            millis.cmp(&self.start)
        })
    }
}
