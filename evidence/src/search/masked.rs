//! What a query cannot ask while masks are on. A search sees only what a reader does, or it would tell them the rest.

use model::{Error, ErrorKind, Result, words::clip};

use super::{Field, Query, Test};
use crate::payload::{MASK, Masks};

/// Whether a value that is hidden, in whole or in part, could be this one.
pub(super) fn could_be(shown: &str, wanted: &str) -> bool {
    match (shown.split_once(MASK), shown.rsplit_once(MASK)) {
        (Some((start, _)), Some((_, end))) => wanted.starts_with(start) && wanted.ends_with(end),
        _ => false,
    }
}

fn refusal(written: &str) -> Error {
    ErrorKind::Invalid.error(
        format!(
            "A mask hides what “{}” asks about, so Nixie cannot tell which messages match.",
            clip(written, 60)
        ),
        "Search by a value that is shown, such as an id.",
    )
}

impl Test {
    fn asks_what_is_hidden(&self, masks: &Masks) -> bool {
        match self {
            Self::Text(text) | Self::Error(text) => masks.hides_text(&text.typed),
            Self::Group(group) => masks.hides_text(group),
            // That a masked field is there is no secret.
            Self::Field(Field::Attribute(_), None) => false,
            Self::Field(Field::Path(path), None) => masks.hides_parent_of(path),
            Self::Field(field, Some(comparison)) => {
                let is_hidden = match field {
                    Field::Attribute(name) => masks.hides_attribute(name),
                    Field::Path(path) => masks.hides_path(path),
                };
                is_hidden || comparison.sought().is_some_and(|it| masks.hides_text(it))
            }
            _ => false,
        }
    }
}

impl Query {
    /// Refuses a query that these masks leave unanswerable for every message.
    pub fn refuse_masked(&self, masks: &Masks) -> Result<()> {
        let terms = self.terms();
        match terms.iter().find(|it| it.test.asks_what_is_hidden(masks)) {
            Some(term) => Err(refusal(term.written)),
            None => Ok(()),
        }
    }

    /// For when masks leave some messages undecided. Nobody can be sure to have left out what they cannot see.
    pub fn refuse_exclusions(&self) -> Result<()> {
        let excludes = |term: &&super::Term| match term.test {
            Test::Field(_, Some(comparison)) => term.is_negated != comparison.excludes(),
            Test::Field(_, None) | Test::Text(_) | Test::Group(_) => term.is_negated,
            _ => false,
        };
        match self.terms().iter().find(excludes) {
            Some(term) => Err(refusal(term.written)),
            None => Ok(()),
        }
    }
}
