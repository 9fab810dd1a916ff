//! JSON Lines, JSON arrays, `aws sqs receive-message` output and Lambda's SQS events, read as a stream.

use std::{cell::Cell, collections::BTreeMap, fmt, io::Read};

use model::{Attribute, Error, Message, Result};
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::{bad_record, canonical};
use evidence::{pattern, payload::json};

/// The keys of a record, in any of the formats.
const KEYS: &str = "id body attributes messageattributes messagesystemattributes group traceheader sentat firstreceivedat receives source \
    deduplicationid messagededuplicationid masked receipthandle md5ofbody md5ofmessageattributes eventsource eventsourcearn awsregion";

pattern!(
    WRAPPED,
    r#"(?i)^\s*(?:\[|\{\s*"(?:Messages|Records)"\s*:\s*\[)"#
);

/// SQS's shape, or a plain string for each name.
pub(super) fn attributes(object: &str) -> Result<BTreeMap<String, Attribute>, String> {
    let attribute = |(name, value): (&str, &str)| {
        let attribute = if value.starts_with('"') {
            Ok(Attribute::new("String", json::text(value)))
        } else {
            serde_json::from_str(value)
        };
        Ok((
            json::text(name).into(),
            attribute.map_err(|_| {
                format!("the attribute {name} needs a DataType and a StringValue or BinaryValue")
            })?,
        ))
    };
    json::object(object)
        .ok_or("its attributes are not a JSON object")?
        .0
        .into_iter()
        .map(attribute)
        .collect()
}

fn record(members: &[(String, &str)]) -> Result<Message, String> {
    let get = |key: &str| {
        members
            .iter()
            .rev()
            .find(|(name, value)| name == key && *value != "null")
            .map(|(_, value)| *value)
    };
    let body = get("body").ok_or("it has no body")?;
    // In AWS's formats, `attributes` are the system's, and the sender's are `messageAttributes`.
    let from_aws = ["messageattributes", "receipthandle", "md5ofbody"]
        .iter()
        .any(|key| get(key).is_some())
        || get("attributes")
            .and_then(json::object)
            .is_some_and(|system| {
                system
                    .get("SentTimestamp")
                    .or(system.get("MessageGroupId"))
                    .is_some_and(|value| value.starts_with('"'))
            });
    let system = get("attributes")
        .filter(|_| from_aws)
        .and_then(json::object);
    let text = |key: &str, system_key: &str| {
        get(key)
            .map(json::text)
            .or_else(|| system.as_ref()?.text(system_key))
            .map(String::from)
    };
    let trace = || {
        Some(
            json::object(get("messagesystemattributes")?)?
                .object("AWSTraceHeader")?
                .text("StringValue")?
                .into(),
        )
    };
    Ok(Message {
        id: text("id", "").unwrap_or_default(),
        body: if body.starts_with('"') {
            serde_json::from_str(body).map_err(|_| "its body has a broken \\u escape")?
        } else {
            body.into()
        },
        attributes: get(if from_aws {
            "messageattributes"
        } else {
            "attributes"
        })
        .map(attributes)
        .transpose()?
        .unwrap_or_default(),
        group: text("group", "MessageGroupId"),
        trace_header: text("traceheader", "AWSTraceHeader").or_else(trace),
        masked: get("masked") == Some("true"),
        ..Message::default()
    })
}

struct Reader<'a> {
    line: &'a Cell<u64>,
    each: &'a mut dyn FnMut(u64, Message) -> Result<()>,
    /// Whether values are records with a body, or are bodies themselves. The first one decides.
    has_records: Option<bool>,
    failure: Option<Error>,
}

impl Reader<'_> {
    fn message(&mut self, value: &str) -> Result<Message, String> {
        let members: Vec<_> = json::object(value)
            .into_iter()
            .flat_map(|object| object.0)
            .map(|(key, value)| (canonical(&json::text(key)), value))
            .collect();
        let has = |key: &str| members.iter().any(|(name, _)| name == key);
        if !*self.has_records.get_or_insert(has("body")) {
            return if has("body") {
                Err("it has a body key, and the values before it have none".into())
            } else {
                Ok(Message {
                    body: json::text(value).into(),
                    ..Message::default()
                })
            };
        }
        match members
            .iter()
            .find(|(name, _)| !KEYS.split(' ').any(|key| key == name))
        {
            Some((name, _)) if has("body") && !has("receipthandle") => Err(format!(
                "it has a body and also “{name}”, so it could be a record or a whole payload; drop that key, or wrap the payload as {{\"body\": …}}"
            )),
            _ => record(&members),
        }
    }

    fn take<E: de::Error>(&mut self, line: u64, value: &RawValue) -> Result<(), E> {
        let taken = self
            .message(value.get())
            .map_err(|why| bad_record(line, why))
            .and_then(|message| (self.each)(line, message));
        self.failure = taken.err();
        if self.failure.is_some() {
            Err(E::custom("stopped"))
        } else {
            Ok(())
        }
    }
}

impl<'de> DeserializeSeed<'de> for &mut Reader<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Reader<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list of messages")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        while let Some(value) = list.next_element::<Box<RawValue>>()? {
            let line = self.line.get() - value.get().matches('\n').count() as u64;
            self.take(line, &value)?;
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let mut found = false;
        self.has_records = Some(true);
        while let Some(key) = map.next_key::<String>()? {
            let is_list = ["messages", "records"].contains(&&*canonical(&key));
            found |= is_list;
            if is_list {
                map.next_value_seed(&mut *self)?
            } else {
                map.next_value::<IgnoredAny>().map(drop)?
            }
        }
        if found {
            Ok(())
        } else {
            Err(de::Error::custom("this object has no Messages or Records"))
        }
    }
}

/// Counts lines as the parser takes them, which it does a byte at a time.
struct Counted<'a, R>(R, &'a Cell<u64>);

impl<R: Read> Read for Counted<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let length = self.0.read(buffer)?;
        self.1.update(|line| {
            line + buffer[..length]
                .iter()
                .filter(|byte| **byte == b'\n')
                .count() as u64
        });
        Ok(length)
    }
}

fn is_one_a_line(head: &[u8]) -> bool {
    let head = String::from_utf8_lossy(head);
    head.trim_start().lines().next().is_some_and(json::is_valid)
}

/// A value that is cut short takes in the lines after it, so the parser notices only later.
fn syntax_error(
    error: &serde_json::Error,
    start: Option<u64>,
    reached: u64,
    one_a_line: bool,
) -> Error {
    let noticed = if error.line() > 0 {
        error.line() as u64
    } else {
        reached
    };
    let text = error.to_string();
    let why = text.split(" at line ").next().unwrap_or_default();
    match start.filter(|start| *start < noticed && !error.is_io()) {
        Some(start) if one_a_line => bad_record(
            start,
            "it ends before its JSON does; a closing quote or bracket may be missing",
        ),
        Some(start) => bad_record(
            start,
            format!("the value that starts there is not JSON ({why} on line {noticed})"),
        ),
        None => bad_record(noticed, why),
    }
}

/// Gives each record, with its line, to `each`. Returns how the file was read.
pub(super) fn read(
    head: &[u8],
    file: impl Read,
    each: &mut dyn FnMut(u64, Message) -> Result<()>,
) -> Result<String> {
    let (line, wrapped) = (
        Cell::new(1),
        WRAPPED.is_match(&String::from_utf8_lossy(head)),
    );
    let mut parser =
        serde_json::Deserializer::from_reader(Counted(std::io::BufReader::new(file), &line));
    let mut reader = Reader {
        line: &line,
        each,
        has_records: None,
        failure: None,
    };
    // Where the latest value outside any list starts.
    let mut start = None;
    let mut parse = || {
        while let Err(more) = parser.end() {
            if more.is_io() {
                return Err(more);
            }
            if wrapped {
                (&mut reader).deserialize(&mut parser)?;
            } else {
                let first_line = *start.insert(line.get());
                let value: Box<RawValue> = de::Deserialize::deserialize(&mut parser)?;
                reader.take::<serde_json::Error>(first_line, &value)?;
            }
        }
        Ok(())
    };
    if let Err(error) = parse() {
        let unreadable = || syntax_error(&error, start, line.get(), is_one_a_line(head));
        return Err(reader.failure.unwrap_or_else(unreadable));
    }
    let form = if wrapped { "a JSON list" } else { "JSON Lines" };
    Ok(format!(
        "{form} {}",
        if reader.has_records == Some(false) {
            "in which each value is a whole body"
        } else {
            "of records, each with a body"
        }
    ))
}
