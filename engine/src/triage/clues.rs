//! What in a log line would point at one message and no other.

use std::{collections::HashMap, sync::Arc};

use itertools::Itertools;
use model::{Layer, Message};
use xxhash_rust::xxh3::xxh3_64;

use crate::payload::{decode, json};

const MOST_VALUES: usize = 8;

/// Strongest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Rank {
    Id,
    Body,
    /// From the payload's top level.
    Value,
    NestedValue,
}

pub(crate) struct Clue {
    token: u64,
    rank: Rank,
    /// A hash of the path that a value came from.
    field: u64,
    /// A bare number counts only after this word: 2950 may be an order, or milliseconds.
    after: Option<Box<str>>,
}

struct Owner {
    message: u32,
    rank: Rank,
    after: Option<Arc<str>>,
}

pub(crate) struct Clues(HashMap<u64, Owner>);

fn hash(text: &str) -> u64 {
    xxh3_64(text.as_bytes())
}

fn tokens(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && !"-_.@".contains(c))
        .map(|token| token.trim_end_matches('.'))
        .filter(|token| token.len() >= 4)
}

/// `order` for `orderId`, `order_number` and `order.id`.
fn subject(keys: &[std::borrow::Cow<str>]) -> Option<String> {
    let stem = |key: &str| {
        ["id", "number", "no"]
            .iter()
            .fold(key.to_lowercase(), |key, end| {
                key.trim_end_matches(end)
                    .trim_end_matches(['_', '-'])
                    .into()
            })
    };
    keys.iter()
        .rev()
        .map(|key| stem(key))
        .find(|stem| stem.len() >= 3)
}

impl Clues {
    /// Everything that might identify this message.
    pub fn of(message: &Message) -> Vec<Clue> {
        let decoded = decode(&message.body);
        let plain = |text: &str, rank| Clue {
            token: hash(text.trim()),
            rank,
            field: 0,
            after: None,
        };
        let mut clues = vec![plain(&message.id, Rank::Id)];
        clues.extend(
            [&message.body, &*decoded.payload]
                .into_iter()
                .dedup()
                .filter(|text| text.len() >= 8)
                .map(|text| plain(text, Rank::Body)),
        );
        clues.extend(
            decoded
                .envelope(Layer::Sns)
                .and_then(|envelope| envelope.text("MessageId"))
                .map(|id| plain(&id, Rank::Value)),
        );
        let before = clues.len();
        json::leaves(&decoded.payload, &mut |keys, value| {
            if clues.len() - before == MOST_VALUES || value.len() > 200 {
                return;
            }
            let text = json::text(value);
            let is_time = text
                .get(..10)
                .is_some_and(|day| day.parse::<chrono::NaiveDate>().is_ok());
            let Some(token) = tokens(&text)
                .filter(|token| !is_time && token.contains(|c: char| c.is_ascii_digit()))
                .max_by_key(|token| token.len())
            else {
                return;
            };
            let is_number = token.parse::<f64>().is_ok();
            let after = subject(keys).filter(|_| is_number).map(Into::into);
            if if is_number {
                after.is_some()
            } else {
                token.len() >= 6
            } {
                clues.push(Clue {
                    token: hash(token),
                    rank: if keys.len() > 1 {
                        Rank::NestedValue
                    } else {
                        Rank::Value
                    },
                    field: hash(&keys.join(".")),
                    after,
                });
            }
        });
        clues
    }

    /// Keeps the clues that only one message has, from fields whose values hardly ever repeat. A customer's id that
    /// happens to occur once here is still not a message's own.
    pub fn new(all: Vec<(u32, Vec<Clue>)>) -> Self {
        let (mut holders, mut fields) = (
            HashMap::<u64, u32>::new(),
            HashMap::<u64, (u32, u32)>::new(),
        );
        for token in all
            .iter()
            .flat_map(|(_, clues)| clues.iter().map(|clue| clue.token).unique())
        {
            *holders.entry(token).or_default() += 1;
        }
        for clue in all.iter().flat_map(|(_, clues)| clues) {
            let (unique, total) = fields.entry(clue.field).or_default();
            (*unique, *total) = (*unique + u32::from(holders[&clue.token] == 1), *total + 1);
        }
        let (mut owners, mut words) = (HashMap::new(), HashMap::<Box<str>, Arc<str>>::new());
        for (message, clue) in all
            .into_iter()
            .flat_map(|(message, clues)| clues.into_iter().map(move |clue| (message, clue)))
        {
            let (unique, total) = fields[&clue.field];
            if holders[&clue.token] == 1 && (clue.field == 0 || unique * 10 >= total * 8) {
                let after = clue.after.map(|word| {
                    words
                        .entry(word)
                        .or_insert_with_key(|word| (**word).into())
                        .clone()
                });
                owners.entry(clue.token).or_insert(Owner {
                    message,
                    rank: clue.rank,
                    after,
                });
            }
        }
        Self(owners)
    }

    /// The messages that a line points at, each with the clue's rank and identity.
    pub fn in_line<'a>(&'a self, line: &'a str) -> impl Iterator<Item = (u32, Rank, u64)> + 'a {
        let in_braces = line
            .find('{')
            .zip(line.rfind('}'))
            .and_then(|(open, close)| line.get(open..=close));
        let quoted = [
            Some(line),
            in_braces,
            line.split_once(": ").map(|(_, rest)| rest),
            line.rsplit_once(": ").map(|(_, rest)| rest),
        ];
        tokens(line)
            .chain(quoted.into_iter().flatten().map(str::trim))
            .filter_map(move |text| {
                let (token, end) = (hash(text), json::span(line, text).start);
                let owner = self.0.get(&token)?;
                let lead_in =
                    || line[line.floor_char_boundary(end.saturating_sub(32))..end].to_lowercase();
                owner
                    .after
                    .as_ref()
                    .is_none_or(|word| lead_in().contains(&**word))
                    .then_some((owner.message, owner.rank, token))
            })
    }
}
