//! A message's content as a search sees it, decoded only if a term needs it.

use std::{borrow::Cow, cell::OnceCell};

use model::{Layer, Message};
use regex::Regex;

use super::Field;
use crate::payload::{Decoded, MASK, Path, decode, json};

pub struct Content<'a> {
    body: &'a str,
    /// None when it has no attributes.
    message: Option<&'a Message>,
    /// The payload that it points to in S3.
    stored: Option<&'a str>,
    /// It is known to have no envelope and no encoded field.
    is_plain: bool,
    decoded: OnceCell<Decoded<'a>>,
    decoded_stored: OnceCell<Option<Decoded<'a>>>,
}

/// Whether the text matches as it is, or once its JSON escapes are read.
fn matches(text: &Regex, json: &str) -> bool {
    let mut found = text.is_match(json);
    if !found && json.contains('\\') {
        json::tokens(json, &mut |token| {
            found = found || text.is_match(&json::text(token))
        });
    }
    found
}

fn contains(text: &Regex, decoded: &Decoded) -> bool {
    decoded.texts().skip(1).any(|inner| matches(text, inner))
        || decoded
            .texts_in_fields()
            .iter()
            .any(|inner| matches(text, inner))
}

impl<'a> Content<'a> {
    fn new(
        body: &'a str,
        message: Option<&'a Message>,
        stored: Option<&'a str>,
        is_plain: bool,
    ) -> Self {
        Self {
            body,
            message,
            stored,
            is_plain,
            decoded: OnceCell::new(),
            decoded_stored: OnceCell::new(),
        }
    }

    /// For a message with no attributes, of which [`Self::is_plain`] was true.
    pub fn of_plain_body(body: &'a str) -> Self {
        Self::new(body, None, None, true)
    }

    pub fn of(message: &'a Message, stored: Option<&'a str>) -> Self {
        Self::new(&message.body, Some(message), stored, false)
    }

    /// What is in the message itself.
    pub fn decoded(&self) -> &Decoded<'a> {
        self.decoded.get_or_init(|| decode(self.body))
    }

    fn decoded_stored(&self) -> Option<&Decoded<'a>> {
        self.decoded_stored
            .get_or_init(|| self.stored.map(decode))
            .as_ref()
    }

    fn innermost(&self) -> &Decoded<'a> {
        self.decoded_stored().unwrap_or_else(|| self.decoded())
    }

    pub fn payload(&self) -> &str {
        if self.is_plain {
            self.body
        } else {
            &self.innermost().payload
        }
    }

    /// Whether its body alone, as it is, holds all that a search could find.
    pub fn is_plain(&self) -> bool {
        let has_more = self
            .message
            .is_some_and(|message| !message.attributes.is_empty() || message.group.is_some());
        let decoded = self.decoded();
        !has_more
            && decoded.layers.is_empty()
            && decoded.envelopes.is_empty()
            && !self.is_unreadable()
            && decoded.texts_in_fields().is_empty()
    }

    /// Whether it has a payload that could not be read, so that not finding something there proves nothing.
    pub fn is_unreadable(&self) -> bool {
        if self.is_plain {
            return false;
        }
        let decoded = self.innermost();
        decoded.is_unreadable()
            || decoded.layers.contains(&Layer::S3Pointer)
            || decoded.payload == MASK
    }

    /// Whether masks hide some of it.
    pub(super) fn is_masked(&self) -> bool {
        self.message.is_some_and(|message| message.masked)
            || self.stored.is_some_and(|stored| stored.contains(MASK))
    }

    /// Whether a path that leads nowhere may lead into something that is masked.
    pub(super) fn may_hide(&self, path: &Path) -> bool {
        let is_hidden = |length: usize| {
            let parent = Field::Path(Path(path.0[..length].to_vec()));
            self.values(&parent).iter().any(|value| value == MASK)
        };
        self.is_masked() && (path.goes_anywhere() || (1..path.0.len()).any(is_hidden))
    }

    fn attribute(&self, name: &str) -> Option<Cow<'_, str>> {
        if self.is_plain {
            return None;
        }
        let in_envelope = || {
            self.decoded()
                .envelope(Layer::Sns)?
                .object("MessageAttributes")?
                .object(name)?
                .text("Value")
        };
        self.message
            .and_then(|message| message.attribute(name))
            .map(Cow::from)
            .or_else(in_envelope)
    }

    /// Strings come unquoted. An SNS envelope's attributes count as the message's.
    pub fn values(&self, field: &Field) -> Vec<Cow<'_, str>> {
        let path = match field {
            Field::Attribute(name) => return self.attribute(name).into_iter().collect(),
            Field::Path(path) => path,
        };
        let values = path.values(self.payload());
        if !values.is_empty() || self.is_plain {
            return values;
        }
        let pointer = self.stored.map(|_| &*self.decoded().payload);
        let around = self.innermost().framework_envelopes().chain(pointer);
        around
            .map(|text| path.values(text))
            .find(|values| !values.is_empty())
            .unwrap_or_default()
    }

    pub(super) fn contains(&self, text: &Regex) -> bool {
        if matches(text, self.body) {
            return true;
        }
        if self.is_plain {
            return false;
        }
        let in_attribute = |(name, attribute): (&String, &model::Attribute)| {
            text.is_match(name)
                || text.is_match(attribute.value())
                || contains(text, &decode(attribute.value()))
        };
        let in_message = |message: &Message| {
            message.attributes.iter().any(in_attribute)
                || message
                    .group
                    .as_ref()
                    .is_some_and(|group| text.is_match(group))
        };
        self.message.is_some_and(in_message)
            || contains(text, self.decoded())
            || self.stored.is_some_and(|stored| matches(text, stored))
            || self
                .decoded_stored()
                .is_some_and(|stored| contains(text, stored))
    }
}
