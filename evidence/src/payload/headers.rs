//! What a message says of itself, in its attributes or its envelope: its error, its source, its task and its ids.

use std::borrow::Cow;

use model::{Fault, Layer, Message};

use super::{Decoded, json, json::Members};
use crate::pattern;

/// The names under which one sender records an error.
struct ErrorHeaders {
    kind: &'static str,
    message: &'static str,
    trace: &'static str,
}

const fn error(kind: &'static str, message: &'static str, trace: &'static str) -> ErrorHeaders {
    ErrorHeaders {
        kind,
        message,
        trace,
    }
}

const ERRORS: [ErrorHeaders; 9] = [
    // EventBridge and Scheduler
    error("ERROR_CODE", "ERROR_MESSAGE", ""),
    // Lambda
    error("", "ErrorMessage", ""),
    error(
        "MT-Fault-ExceptionType",
        "MT-Fault-Message",
        "MT-Fault-StackTrace",
    ),
    error(
        "NServiceBus.ExceptionInfo.InnerExceptionType",
        "NServiceBus.ExceptionInfo.InnerExceptionMessage",
        "NServiceBus.ExceptionInfo.StackTrace",
    ),
    error(
        "NServiceBus.ExceptionInfo.ExceptionType",
        "NServiceBus.ExceptionInfo.Message",
        "NServiceBus.ExceptionInfo.StackTrace",
    ),
    error("", "rbs2-error-details", ""),
    // Brighter
    error("", "rejectionMessage", ""),
    // Dramatiq
    error("", "traceback", "traceback"),
    // Symfony
    error("exceptionClass", "exceptionMessage", ""),
];

/// The queue that a framework took the message from: NServiceBus, Rebus, MassTransit, Brighter and Dramatiq.
const SOURCES: [&str; 5] = [
    "NServiceBus.FailedQ",
    "rbs2-source-queue",
    "MT-Fault-InputAddress",
    "originalTopic",
    "queue_name",
];
/// Celery's, Dramatiq's, Laravel's, NServiceBus's and Rebus's.
const TASKS: [&str; 5] = [
    "task",
    "actor_name",
    "displayName",
    "NServiceBus.EnclosedMessageTypes",
    "rbs2-msg-type",
];
const IDS: [&str; 8] = [
    "MessageId",
    "messageId",
    "id",
    "message_id",
    "uuid",
    "NServiceBus.MessageId",
    "rbs2-msg-id",
    "RequestID",
];
/// Attributes that hold a framework's headers as JSON.
const PACKED: [&str; 4] = [
    "NServiceBus.AmazonSQS.Headers",
    "bag",
    "X-Symfony-Messenger",
    "Headers",
];
/// Members of a framework's envelope that hold more of its headers.
const GROUPS: [&str; 3] = ["headers", "Headers", "options"];

// A private property in what PHP serialised, with or without the slashes that Symfony adds.
pattern!(
    PHP_PROPERTY,
    r#"(exceptionClass|exceptionMessage)\\?";s:\d+:\\?"((?s:.*?))\\?";(?:s:\d+:|\})"#
);
pattern!(SLASHED, r"\\(.)");

pub struct Stated {
    pub fault: Fault,
    pub trace: Option<String>,
}

/// Names and values, those that a framework wrote last coming first.
pub struct Headers<'a> {
    all: Vec<(Cow<'a, str>, Cow<'a, str>)>,
    /// How many of the first come from an envelope. A message's attributes may mean anything by `task` or `id`.
    of_envelopes: usize,
    decoded: &'a Decoded<'a>,
}

fn owned<'a>(members: &Members) -> Vec<(Cow<'a, str>, Cow<'a, str>)> {
    let strings = members.0.iter().filter(|(_, value)| value.starts_with('"'));
    strings
        .map(|(key, value)| {
            (
                json::text(key).into_owned().into(),
                json::text(value).into_owned().into(),
            )
        })
        .collect()
}

fn framework_envelope<'a>(decoded: &'a Decoded) -> Option<Members<'a>> {
    let mut layers = decoded.layers.iter().filter(|layer| layer.is_framework());
    let is_kept_whole = || {
        let may_be = ["\"displayName\"", "\"specversion\"", "\"messageType\""]
            .iter()
            .any(|key| decoded.payload.contains(key));
        may_be && super::envelopes::payload_path(&decoded.payload).is_some()
    };
    match layers.next() {
        Some(layer) => decoded.envelope(*layer),
        None => is_kept_whole().then(|| json::object(&decoded.payload))?,
    }
}

impl<'a> Headers<'a> {
    pub fn of(message: &'a Message, decoded: &'a Decoded<'a>) -> Self {
        let mut all = Vec::new();
        if let Some(envelope) = framework_envelope(decoded) {
            let groups = GROUPS
                .iter()
                .filter_map(|name| envelope.object(name))
                .collect::<Vec<_>>();
            all.extend(groups.iter().chain([&envelope]).flat_map(owned));
        }
        let notification = decoded.envelope(Layer::Sns);
        all.extend(
            notification
                .as_ref()
                .and_then(|it| Some(("MessageId".into(), it.text("MessageId")?))),
        );
        all.extend(
            decoded
                .envelope(Layer::Eventbridge)
                .and_then(|event| Some(("id".into(), event.text("id")?))),
        );
        for packed in PACKED
            .iter()
            .filter_map(|name| json::object(message.attribute(name)?))
        {
            all.extend(owned(&packed));
        }
        let of_envelopes = all.len();
        all.extend(
            message
                .attributes
                .iter()
                .map(|(name, attribute)| (name.into(), attribute.value().into())),
        );
        let forwarded = notification
            .and_then(|it| it.object("MessageAttributes"))
            .into_iter()
            .flat_map(|it| it.0);
        all.extend(forwarded.filter_map(|(name, value)| {
            Some((json::text(name), json::object(value)?.text("Value")?))
        }));
        let mut headers = Self {
            all,
            of_envelopes,
            decoded,
        };
        headers.add_symfonys_error();
        headers
    }

    /// It is a stamp, in a header's JSON or in the PHP object that is the body. The last is the latest.
    fn add_symfonys_error(&mut self) {
        let stamps = self
            .all
            .iter()
            .find(|(name, _)| name.ends_with("ErrorDetailsStamp"));
        let latest = stamps
            .and_then(|(_, stamps)| Some(owned(&json::object(json::array(stamps)?.last()?)?)));
        self.all.extend(latest.unwrap_or_default());
        if self.decoded.payload.starts_with("O:") {
            let property = |found: regex::Captures| {
                (
                    found[1].to_owned().into(),
                    SLASHED.replace_all(&found[2], "$1").into_owned().into(),
                )
            };
            let properties: Vec<_> = PHP_PROPERTY
                .captures_iter(&self.decoded.payload)
                .map(property)
                .collect();
            self.all.extend(properties.into_iter().rev());
        }
    }

    fn get(&self, name: &str) -> Option<&str> {
        let found = self
            .all
            .iter()
            .find(|(key, value)| key == name && !value.is_empty());
        found.map(|(_, value)| &**value)
    }

    fn in_envelopes(&self, name: &str) -> Option<&str> {
        let found = self.all[..self.of_envelopes]
            .iter()
            .find(|(key, value)| key == name && !value.is_empty());
        found.map(|(_, value)| &**value)
    }

    /// Ids that logs may know it by.
    pub fn own_ids(&self) -> Vec<String> {
        let ids = self.all.iter().filter(|(name, _)| IDS.contains(&&**name));
        ids.map(|(_, id)| id.to_string()).collect()
    }

    pub fn task(&self) -> Option<&str> {
        // .NET names a type with its assembly.
        TASKS
            .iter()
            .find_map(|name| self.in_envelopes(name))?
            .split([',', ';'])
            .next()
    }

    /// The name of the queue that it says it failed in. Anyone who can send it can choose that.
    pub fn source(&self) -> Option<&str> {
        let is_frameworks = |name: &str| name.contains(['.', '-']);
        let header = |name: &&str| {
            if is_frameworks(name) {
                self.get(name)
            } else {
                self.in_envelopes(name)
            }
        };
        let address = SOURCES.iter().find_map(header)?;
        // Dramatiq keeps a message that waits for its retry under `.DQ`.
        Some(model::short_name(address.split('?').next()?).trim_end_matches(".DQ"))
    }

    fn failure_record(&self) -> Option<Stated> {
        let record = self
            .decoded
            .envelope(Layer::LambdaDestination)
            .or_else(|| self.decoded.envelope(Layer::StreamFailure))?;
        let response = record.object("responsePayload");
        let field = |name| Some(response.as_ref()?.text(name)?.into_owned());
        let condition = || {
            Some(
                record
                    .object("requestContext")
                    .or_else(|| record.object("context"))?
                    .text("condition")?
                    .into_owned(),
            )
        };
        let frames = response.as_ref().and_then(|response| {
            json::array(response.get("stackTrace").or(response.get("trace"))?)
        });
        let line = |frame| json::text(frame).trim_end().to_owned() + "\n";
        Some(Stated {
            fault: Fault {
                kind: field("errorType"),
                message: Some(field("errorMessage").or_else(condition)?),
            },
            trace: frames.map(|frames| frames.into_iter().map(line).collect()),
        })
    }

    pub fn stated_error(&self) -> Option<Stated> {
        let header = |name| self.get(name).map(String::from);
        let Some(names) = ERRORS
            .iter()
            .find(|names| self.get(names.message).is_some())
        else {
            return self.failure_record();
        };
        Some(Stated {
            fault: Fault {
                kind: header(names.kind),
                message: header(names.message),
            },
            trace: header(names.trace),
        })
    }
}
