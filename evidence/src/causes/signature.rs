//! One error with its variable parts masked.

use model::words::clip;

use super::{
    CauseId, Payload,
    words::{self, Class, Word},
};
use crate::{
    errors::{Gist, Thrown},
    pattern,
};

const LONGEST_TITLE: usize = 140;

// Errors that read the same wherever they are thrown.
pattern!(
    SAYS_LITTLE,
    r"(?i-u)\b(?:null|nil|NoneType|undefined|out of range|object reference not set)\b"
);

#[derive(Clone, Debug, PartialEq)]
pub struct Signature {
    pub(super) kind: Option<String>,
    pub(super) words: Vec<Word>,
    pub(super) site: Option<String>,
    /// Its words alone would not tell it from another error's.
    pub(super) needs_site: bool,
    /// One that the words do not have.
    pub(super) code: Option<String>,
    /// A failure that the platform names, such as a timeout.
    is_named: bool,
}

impl Signature {
    /// `payload` is that of the message which failed, whose values are variables wherever the error quotes them.
    pub fn of(error: &Thrown, payload: Option<&Payload>) -> Self {
        Self::of_gist(error, &Gist::of(error), payload)
    }

    pub(crate) fn of_gist(error: &Thrown, gist: &Gist, payload: Option<&Payload>) -> Self {
        let is_lookup = gist.kind.as_deref() == Some("KeyError");
        let words = words::split(
            &gist.message,
            is_lookup,
            payload.unwrap_or(&Payload::default()),
        );
        let says_little = words.iter().all(|word| word.class == Class::Value)
            || SAYS_LITTLE.is_match(&gist.message);
        let is_new =
            |code: &&String| !gist.message.contains(*code) && gist.kind.as_ref() != Some(*code);
        Self {
            kind: gist.kind.clone(),
            site: error.site.clone(),
            needs_site: says_little || words.iter().any(|word| word.class == Class::Name),
            code: error.code.as_ref().filter(is_new).cloned(),
            is_named: error.is_named,
            words,
        }
    }

    /// For when a name may be a value that masks hide.
    pub fn without_names(mut self) -> Self {
        for at in 0..self.words.len() {
            if self.words[at].class == Class::Name {
                self.blank(at);
            }
        }
        self
    }

    /// For when any word that is not known to be the error's own may be.
    pub fn only_wording(mut self) -> Self {
        for at in 0..self.words.len() {
            let word = &self.words[at];
            let is_constant = word.class == Class::Code && !word.text.contains(char::is_lowercase);
            if word.class != Class::Fixed && !is_constant {
                self.blank(at);
            }
        }
        self
    }

    pub(super) fn blank(&mut self, at: usize) {
        self.words[at].text = "…".into();
    }

    pub(super) fn sentence(&self, shows_names: bool) -> String {
        let mut message = String::new();
        for word in &self.words {
            let text = if word.class == Class::Name && !shows_names {
                "…"
            } else {
                &word.text
            };
            message.extend([
                if word.follows_space && !message.is_empty() {
                    " "
                } else {
                    ""
                },
                text,
            ]);
        }
        match &self.kind {
            Some(kind) if message.is_empty() => kind.clone(),
            Some(kind) => format!("{kind}: {message}"),
            None if message.is_empty() => "Error".into(),
            None => message,
        }
    }

    /// What tells it from errors with the same words.
    pub(super) fn details(&self) -> String {
        let code = self.code.as_ref().map(|code| format!(" ({code})"));
        let site = self
            .site
            .as_ref()
            .filter(|_| self.needs_site)
            .map(|site| format!(" in {site}"));
        code.into_iter().chain(site).collect()
    }

    pub fn id(&self) -> CauseId {
        CauseId::of(&(self.sentence(false) + &self.details()))
    }

    pub(super) fn title(&self, shows_site: bool) -> String {
        let mut title = clip(&self.sentence(true), LONGEST_TITLE);
        title.extend(self.code.as_ref().map(|code| format!(" ({code})")));
        if shows_site || self.words.is_empty() {
            title.extend(
                self.site
                    .as_ref()
                    .map(|site| format!(" in {}", clip(site, 40))),
            );
        }
        title
    }

    /// Holds nothing from a payload.
    pub fn error_type(&self) -> String {
        match &self.kind {
            Some(kind) => kind.clone(),
            None if self.is_named => self.sentence(false),
            None => "Error".into(),
        }
    }
}

impl std::fmt::Display for Signature {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.title(false))
    }
}
