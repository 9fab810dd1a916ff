//! What each column of a CSV file means.

use model::{Attribute, Message};

use super::{canonical, json_file};

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Column {
    Body,
    Id,
    Group,
    TraceHeader,
    Masked,
    /// All of them, as JSON.
    Attributes,
    Attribute(String),
    Ignored,
}

impl Column {
    pub fn headed(heading: &str) -> Self {
        if let Some((prefix, name)) = heading.split_once('.') {
            let prefixes = [
                "attr",
                "attribute",
                "attributes",
                "messageattribute",
                "messageattributes",
            ];
            if prefixes.contains(&&*canonical(prefix)) {
                return Self::Attribute(name.into());
            }
        }
        match &*canonical(heading) {
            "body" => Self::Body,
            "id" => Self::Id,
            "group" => Self::Group,
            "traceheader" => Self::TraceHeader,
            "masked" => Self::Masked,
            "attributes" | "messageattributes" => Self::Attributes,
            _ => Self::Ignored,
        }
    }

    /// Whether its cells are free text, which could itself end with the separator.
    pub fn is_text(&self) -> bool {
        matches!(self, Self::Body | Self::Attribute(_))
    }

    /// `cell` is not empty.
    pub fn fill(&self, message: &mut Message, cell: &str) -> Result<(), String> {
        let trimmed = cell.trim();
        match self {
            Self::Body => message.body = cell.into(),
            Self::Attribute(name) => {
                message
                    .attributes
                    .insert(name.clone(), Attribute::new("String", cell));
            }
            _ if trimmed.is_empty() => {}
            Self::Id => message.id = trimmed.into(),
            Self::Group => message.group = Some(trimmed.into()),
            Self::TraceHeader => message.trace_header = Some(trimmed.into()),
            Self::Masked => message.masked = trimmed.eq_ignore_ascii_case("true"),
            Self::Attributes => message.attributes.extend(json_file::attributes(trimmed)?),
            Self::Ignored => {}
        }
        Ok(())
    }
}
