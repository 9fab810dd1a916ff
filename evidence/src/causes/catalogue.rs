//! Compares a DLQ's errors word by word, and makes one cause of those that differ only in a variable.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;

use super::{CauseId, Signature, words::Class};

/// A word that takes this many values is a variable.
const MANY_WORDS: usize = 4;
const MANY_CODES: usize = 12;

#[derive(Clone)]
struct Entry {
    signature: Signature,
    /// When its oldest message was sent.
    since: i64,
}

/// The distinct errors of some messages.
#[derive(Clone, Default)]
pub struct Catalogue(BTreeMap<CauseId, Entry>);

#[derive(Clone, Debug, PartialEq)]
pub struct Cause {
    /// That of the error among them which was met first, so that it stays as others arrive.
    pub id: CauseId,
    pub title: String,
    /// Holds nothing from a payload.
    pub error_type: String,
    /// The ids of the errors that it stands for.
    pub members: Vec<CauseId>,
}

/// An entry on its way into a cause.
struct Member {
    id: CauseId,
    since: i64,
    signature: Signature,
}

/// What errors must share to be compared at all: their type, their site and their fixed words.
fn skeleton(signature: &Signature) -> (Option<String>, Option<String>, Vec<Option<Box<str>>>) {
    let words = signature
        .words
        .iter()
        .map(|word| (word.class == Class::Fixed).then(|| word.text.clone()));
    (
        signature.kind.clone(),
        signature.site.clone(),
        words.collect(),
    )
}

fn is_variable(alike: &[Member], at: usize) -> bool {
    let words = || alike.iter().map(|member| &member.signature.words[at]);
    let any_is = |class| words().any(|word| word.class == class);
    let values = words().map(|word| &word.text).unique().count();
    let are_numbers = words()
        .all(|word| word.class != Class::Code || word.text.contains(|c: char| c.is_ascii_digit()));
    if values == 1 {
        false
    } else if any_is(Class::Code) {
        // 404 among other quantities is one of them.
        values >= MANY_CODES || (are_numbers && any_is(Class::Value))
    } else {
        values >= MANY_WORDS || any_is(Class::Name) || any_is(Class::Value)
    }
}

fn blank_variables(alike: &mut [Member]) {
    let length = alike[0].signature.words.len();
    let variables = (0..length)
        .filter(|at| is_variable(alike, *at))
        .collect_vec();
    let is_wording = |at: &usize| {
        alike.iter().any(|member| {
            matches!(
                member.signature.words[*at].class,
                Class::Plain | Class::Code
            )
        })
    };
    // Two sentences of one length, in words that are not known here, have nothing else in common.
    if variables.iter().filter(|at| is_wording(at)).count() * 2
        > length + usize::from(alike[0].signature.site.is_some())
    {
        return;
    }
    for member in alike {
        variables.iter().for_each(|at| member.signature.blank(*at));
    }
}

/// A record that was cut short, or a wrapper's list, may lack the site or the code that the same error has elsewhere.
fn split_by_details(same_words: Vec<Member>) -> Vec<Vec<Member>> {
    let details = same_words
        .iter()
        .map(|member| member.signature.details())
        .filter(|details| !details.is_empty());
    if details.unique().count() <= 1 {
        return vec![same_words];
    }
    same_words
        .into_iter()
        .into_group_map_by(|member| member.signature.details())
        .into_values()
        .collect()
}

impl Catalogue {
    pub fn add(&mut self, signature: Signature, sent_at: i64) -> CauseId {
        let id = signature.id();
        let Some(known) = self.0.get_mut(&id) else {
            self.0.insert(
                id,
                Entry {
                    signature,
                    since: sent_at,
                },
            );
            return id;
        };
        known.since = known.since.min(sent_at);
        for at in 0..known.signature.words.len() {
            if signature
                .words
                .get(at)
                .is_none_or(|word| word.text != known.signature.words[at].text)
            {
                known.signature.blank(at);
            }
        }
        id
    }

    /// `first_met` says when a cause with an id was first shown, if one ever was.
    pub fn causes(&self, first_met: impl Fn(CauseId) -> Option<i64>) -> Vec<Cause> {
        let members = self.0.iter().map(|(id, entry)| Member {
            id: *id,
            since: entry.since,
            signature: entry.signature.clone(),
        });
        let mut by_words: HashMap<String, Vec<Member>> = HashMap::new();
        for mut alike in members
            .into_group_map_by(|member| skeleton(&member.signature))
            .into_values()
        {
            blank_variables(&mut alike);
            for member in alike {
                by_words
                    .entry(member.signature.sentence(false))
                    .or_default()
                    .push(member);
            }
        }
        let mut causes = Vec::new();
        for same_words in by_words.into_values() {
            let groups = split_by_details(same_words);
            let shows_site = groups
                .iter()
                .map(|group| &group[0].signature.site)
                .unique()
                .count()
                > 1;
            for mut group in groups {
                group.sort_by_key(|member| {
                    (
                        first_met(member.id).unwrap_or(i64::MAX),
                        member.since,
                        member.id,
                    )
                });
                causes.push((group[0].since, cause(&group, shows_site)));
            }
        }
        causes
            .into_iter()
            .sorted_by_key(|(since, cause)| (*since, cause.id))
            .map(|(_, cause)| cause)
            .collect()
    }
}

fn cause(group: &[Member], shows_site: bool) -> Cause {
    let fullest = group
        .iter()
        .map(|member| &member.signature)
        .max_by_key(|signature| signature.details().len());
    let mut shown = fullest.unwrap_or(&group[0].signature).clone();
    if !group
        .iter()
        .map(|member| member.signature.sentence(true))
        .all_equal()
    {
        shown = shown.without_names();
    }
    Cause {
        id: group[0].id,
        title: shown.title(shows_site),
        error_type: shown.error_type(),
        members: group.iter().map(|member| member.id).collect(),
    }
}
