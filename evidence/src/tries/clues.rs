//! What in a log line would point at one message and no other.

use std::{borrow::Cow, collections::HashMap, sync::Arc};

use itertools::Itertools;
use model::Message;
use xxhash_rust::xxh3::xxh3_64;

use crate::payload::{Headers, decode, json};

const MOST_VALUES: usize = 8;

/// How surely a clue is one message's alone, surest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Strength {
    /// SQS's id, which no other delivery shares.
    MessageId,
    /// An id from its envelope, such as SNS's or a task's, or its whole body.
    OwnId,
    /// A value from the top of its payload, such as an order's id.
    Value,
    /// A value from deeper in, or a bare number that is not called an id. Other messages may have it too.
    Detail,
}

#[derive(Clone)]
pub struct Clue {
    token: u64,
    strength: Strength,
    /// A hash of the path that a value came from.
    field: Option<u64>,
    /// A bare number counts only after this word: 2950 may be an order, or milliseconds.
    after: Option<Box<str>>,
}

struct Owner {
    subject: u32,
    strength: Strength,
    after: Option<Arc<str>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Mention {
    pub subject: u32,
    pub strength: Strength,
}

pub struct Clues(HashMap<u64, Owner>);

fn hash(text: &str) -> u64 {
    xxh3_64(text.as_bytes())
}

fn tokens(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && !"-_.@".contains(c))
        .map(|token| token.trim_end_matches('.'))
        .filter(|token| token.len() >= 4)
}

/// `order` for `orderId`, `order_number` and `order.id`.
fn noun(keys: &[Cow<str>]) -> Option<String> {
    let stem = |key: &Cow<str>| {
        let key = key.to_lowercase();
        let stem = ["id", "number", "no"]
            .iter()
            .find_map(|end| key.strip_suffix(end))
            .unwrap_or(&key);
        stem.trim_end_matches(['_', '-']).to_owned()
    };
    keys.iter().rev().map(stem).find(|stem| stem.len() >= 3)
}

fn is_amount(noun: &str) -> bool {
    [
        "total", "amount", "price", "cents", "count", "size", "time", "weight",
    ]
    .iter()
    .any(|word| noun.contains(word))
}

impl Clue {
    fn whole(text: &str, strength: Strength) -> Self {
        Self {
            token: hash(text.trim()),
            strength,
            field: None,
            after: None,
        }
    }

    fn of_value(keys: &[Cow<str>], value: &str) -> Option<Self> {
        let text = json::text(value);
        let is_time = text
            .get(..10)
            .is_some_and(|day| day.parse::<chrono::NaiveDate>().is_ok());
        if is_time || text.len() > 200 {
            return None;
        }
        let with_digits =
            tokens(&text).filter(|token| token.contains(|c: char| c.is_ascii_digit()));
        let token = with_digits.max_by_key(|token| token.len())?;
        let is_number = token.parse::<f64>().is_ok();
        let after = if is_number { Some(noun(keys)?) } else { None };
        if !is_number && token.len() < 6 {
            return None;
        }
        // An envelope such as `data` or `order` often holds the whole payload, and its id is still the message's.
        let is_own = match keys {
            [] | [_] => true,
            [outer, _] => ["data", "payload", "message", "body", "order"].contains(&&**outer),
            _ => false,
        };
        let is_detail = !is_own || after.as_deref().is_some_and(is_amount);
        Some(Self {
            token: hash(token),
            strength: if is_detail {
                Strength::Detail
            } else {
                Strength::Value
            },
            field: Some(hash(&keys.join("."))),
            after: after.map(Into::into),
        })
    }

    pub fn of_id(id: &str) -> Self {
        Self::whole(id, Strength::MessageId)
    }

    /// Everything that might identify a message. `stored` is its payload, where that is kept in S3.
    pub fn all_of(message: &Message, stored: Option<&str>) -> Vec<Self> {
        let decoded = decode(&message.body);
        let mut clues = vec![Self::of_id(&message.id)];
        let own_ids = Headers::of(message, &decoded).own_ids();
        let texts = [&*message.body, &decoded.payload]
            .into_iter()
            .dedup()
            .chain(own_ids.iter().map(|id| &**id));
        clues.extend(
            texts
                .filter(|text| text.len() >= 8)
                .map(|text| Self::whole(text, Strength::OwnId)),
        );
        let stored = stored.map(decode);
        let mut values = Vec::new();
        json::leaves(
            &stored.as_ref().unwrap_or(&decoded).payload,
            &mut |keys, value| {
                if values.len() < 4 * MOST_VALUES {
                    values.extend(Self::of_value(keys, value));
                }
            },
        );
        values.sort_by_key(|clue| clue.strength);
        clues.extend(values.into_iter().take(MOST_VALUES));
        clues
    }
}

#[derive(Default)]
struct FieldCount {
    unique: u32,
    all: u32,
}

impl Clues {
    /// Keeps the clues that only one subject has, from fields whose values hardly ever repeat. A customer's id that
    /// happens to occur once here is still not a message's own.
    pub fn new(of_subjects: Vec<Vec<Clue>>) -> Self {
        let mut holders = HashMap::<u64, u32>::new();
        for token in of_subjects
            .iter()
            .flat_map(|clues| clues.iter().map(|clue| clue.token).unique())
        {
            *holders.entry(token).or_default() += 1;
        }
        let mut fields = HashMap::<u64, FieldCount>::new();
        for clue in of_subjects.iter().flatten() {
            if let Some(field) = clue.field {
                let count = fields.entry(field).or_default();
                count.unique += u32::from(holders[&clue.token] == 1);
                count.all += 1;
            }
        }
        let mut owners = HashMap::new();
        let mut words = HashMap::<Box<str>, Arc<str>>::new();
        for (subject, clues) in (0..).zip(of_subjects) {
            for clue in clues {
                let hardly_repeats = |field| fields[&field].unique * 10 >= fields[&field].all * 8;
                if holders[&clue.token] == 1 && clue.field.is_none_or(hardly_repeats) {
                    let after = clue.after.map(|word| {
                        words
                            .entry(word)
                            .or_insert_with_key(|word| (**word).into())
                            .clone()
                    });
                    owners.entry(clue.token).or_insert(Owner {
                        subject,
                        strength: clue.strength,
                        after,
                    });
                }
            }
        }
        Self(owners)
    }

    pub fn point_into(&self, text: &str) -> bool {
        !self.in_text(text).is_empty()
    }

    /// The subjects that a text points at, each once, by its strongest clue.
    pub(super) fn in_text(&self, text: &str) -> Vec<Mention> {
        let in_braces = text
            .find('{')
            .zip(text.rfind('}'))
            .and_then(|(open, close)| text.get(open..=close));
        let after_first_colon = text.split_once(": ").map(|(_, rest)| rest);
        let after_last_colon = text.rsplit_once(": ").map(|(_, rest)| rest);
        let quoted = [Some(text), in_braces, after_first_colon, after_last_colon];
        let mention = |part: &str| {
            let owner = self.0.get(&hash(part))?;
            if let Some(word) = &owner.after {
                let end = json::span(text, part).start;
                let lead_in = &text[text.floor_char_boundary(end.saturating_sub(32))..end];
                if !lead_in.to_lowercase().contains(&**word) {
                    return None;
                }
            }
            Some(Mention {
                subject: owner.subject,
                strength: owner.strength,
            })
        };
        let parts = tokens(text).chain(quoted.into_iter().flatten().map(str::trim));
        let mut mentions: Vec<Mention> = parts.filter_map(mention).collect();
        mentions.sort_by_key(|mention| (mention.subject, mention.strength));
        mentions.dedup_by_key(|mention| mention.subject);
        let strongest = mentions.iter().map(|mention| mention.strength).min();
        mentions.retain(|mention| Some(mention.strength) == strongest);
        mentions
    }
}
