use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Time;

/// SQS's limit on one message, and on one batch.
pub const MAX_MESSAGE_BYTES: usize = 1 << 20;

/// A message attribute in SQS's own shape. The aliases are how Lambda events spell it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Attribute {
    #[serde(alias = "dataType")]
    pub data_type: String,
    #[serde(
        alias = "stringValue",
        default,
        skip_serializing_if = "Option::is_none"
    )]
    pub string_value: Option<String>,
    /// In base64.
    #[serde(
        alias = "binaryValue",
        default,
        skip_serializing_if = "Option::is_none"
    )]
    pub binary_value: Option<String>,
}

impl Attribute {
    pub fn new(data_type: &str, value: impl Into<String>) -> Self {
        let (mut string_value, mut binary_value) = (Some(value.into()), None);
        if data_type.starts_with("Binary") {
            binary_value = string_value.take();
        }
        Self {
            data_type: data_type.into(),
            string_value,
            binary_value,
        }
    }

    pub fn value(&self) -> &str {
        self.string_value
            .as_deref()
            .or(self.binary_value.as_deref())
            .unwrap_or_default()
    }
}

/// Body, attributes, group and trace header are the sender's, and go out again byte for byte. The rest is SQS's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Message {
    pub id: String,
    pub body: String,
    pub attributes: BTreeMap<String, Attribute>,
    pub group: Option<String>,
    pub trace_header: Option<String>,
    #[schema(value_type = String, format = DateTime)]
    pub sent_at: Time,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub first_received_at: Option<Time>,
    /// Includes receives in the source queue and Nixie's own scans, so it is not a count of failures.
    pub receives: u32,
    /// The ARN of the queue that dead-lettered it.
    pub source: Option<String>,
    pub deduplication_id: Option<String>,
    /// Rises within a FIFO group.
    #[serde(skip)]
    pub sequence: Option<u128>,
    /// Set when configured masks hid part of it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub masked: bool,
}

impl Message {
    pub fn attribute(&self, name: &str) -> Option<&str> {
        self.attributes.get(name).map(Attribute::value)
    }

    /// The size as SQS counts it.
    pub fn size(&self) -> usize {
        let value = |a: &Attribute| match &a.binary_value {
            Some(base64) => base64.trim_end_matches('=').len() * 3 / 4,
            None => a.value().len(),
        };
        self.body.len()
            + self
                .attributes
                .iter()
                .map(|(name, a)| name.len() + a.data_type.len() + value(a))
                .sum::<usize>()
    }

    /// Why SQS would refuse this message, if it would.
    pub fn flaw(&self) -> Option<String> {
        if self.body.is_empty() {
            return Some("its body is empty".into());
        }
        if let Some(c) = self.body.chars().find(|c| forbidden(*c)) {
            return Some(format!(
                "its body has the character U+{:04X}, which SQS forbids",
                c as u32
            ));
        }
        if self.size() > MAX_MESSAGE_BYTES {
            return Some(format!(
                "it is {} bytes, over SQS's limit of 1 MiB",
                crate::words::count(self.size())
            ));
        }
        if self.attributes.len() > 10 {
            return Some(format!(
                "it has {} attributes, and SQS allows 10",
                self.attributes.len()
            ));
        }
        let bad_id = |id: &String| {
            id.is_empty() || id.len() > 128 || !id.bytes().all(|b| b.is_ascii_graphic())
        };
        if self.group.iter().chain(&self.deduplication_id).any(bad_id) {
            return Some(
                "a group or deduplication id takes 1 to 128 ASCII letters, digits or punctuation marks".into(),
            );
        }
        self.attributes.iter().find_map(|(name, a)| {
            Some(format!(
                "its attribute “{name}” {}",
                attribute_flaw(name, a)?
            ))
        })
    }
}

fn forbidden(c: char) -> bool {
    (c < ' ' && !matches!(c, '\t' | '\n' | '\r')) || matches!(c, '\u{fffe}' | '\u{ffff}')
}

fn attribute_flaw(name: &str, attribute: &Attribute) -> Option<&'static str> {
    use base64::Engine;
    let (lower, value) = (name.to_ascii_lowercase(), attribute.value());
    let legal = |part: &str| {
        !part.is_empty()
            && part
                .bytes()
                .all(|b| b.is_ascii_alphanumeric() || b"_-".contains(&b))
    };
    match attribute.data_type.split('.').next() {
        _ if name.len() > 256 || !name.split('.').all(legal) => {
            Some("needs a name of letters, digits, _, - and single dots")
        }
        _ if lower.starts_with("aws.") || lower.starts_with("amazon.") => {
            Some("has a prefix that AWS reserves")
        }
        _ if value.is_empty() => Some("is empty"),
        _ if value.chars().any(forbidden) => Some("has a character that SQS forbids"),
        Some("Binary") => {
            let bytes = attribute
                .binary_value
                .as_ref()
                .and_then(|v| base64::prelude::BASE64_STANDARD.decode(v).ok());
            bytes.is_none().then_some("needs a BinaryValue in base64")
        }
        Some("String" | "Number") if attribute.string_value.is_none() => {
            Some("needs a StringValue")
        }
        Some("Number") => {
            (!value.parse::<f64>().is_ok_and(f64::is_finite)).then_some("is not a number")
        }
        Some("String") => None,
        _ => Some("needs the type String, Number or Binary"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flaws_name_what_sqs_would_refuse() {
        let with = |name: &str, kind, value| {
            let attributes = [(name.into(), Attribute::new(kind, value))].into();
            Message {
                body: "x".into(),
                attributes,
                ..Message::default()
            }
            .flaw()
        };
        assert_eq!(with("app.version", "Number.int", "-12"), None);
        assert!(with("AWS.x", "String", "a").unwrap().contains("reserves"));
        assert!(
            with("n", "Number", "twelve")
                .unwrap()
                .contains("not a number")
        );
        assert!(with("b", "Binary", "!!").unwrap().contains("base64"));
        assert!(with("a..b", "String", "a").unwrap().contains("name"));
        assert!(
            Message {
                body: "\u{1b}".into(),
                ..Message::default()
            }
            .flaw()
            .unwrap()
            .contains("U+001B")
        );
    }
}
