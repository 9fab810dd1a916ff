//! The JSON envelopes that AWS and frameworks put around a payload. A new one is a row in [`ENVELOPES`].

use model::Layer;

use super::json::{self, Members};

/// Where in an envelope its payload is.
pub(super) enum Inside<'a> {
    /// It is recognised, and holds no one payload.
    Nothing,
    Json(&'a str),
    /// A JSON string.
    Text(&'a str),
    /// A JSON string of base64.
    Base64(&'a str),
}

struct Envelope {
    layer: Layer,
    /// None if the object is not this envelope.
    open: for<'a> fn(&Members<'a>) -> Option<Inside<'a>>,
}

const ENVELOPES: [Envelope; 10] = [
    Envelope {
        layer: Layer::Sns,
        open: notification,
    },
    Envelope {
        layer: Layer::Eventbridge,
        open: event,
    },
    Envelope {
        layer: Layer::StreamFailure,
        open: stream_failure,
    },
    Envelope {
        layer: Layer::LambdaDestination,
        open: failure_record,
    },
    Envelope {
        layer: Layer::Sns,
        open: notification_to_function,
    },
    Envelope {
        layer: Layer::S3Event,
        open: s3_event,
    },
    Envelope {
        layer: Layer::Celery,
        open: celery,
    },
    Envelope {
        layer: Layer::Dramatiq,
        open: dramatiq,
    },
    Envelope {
        layer: Layer::Nservicebus,
        open: nservicebus,
    },
    Envelope {
        layer: Layer::Rebus,
        open: rebus,
    },
];

/// Envelopes that paths name in full, by the keys that tell each, and where its payload is.
const KEPT_WHOLE: [([&str; 2], &str); 4] = [
    (["specversion", "source"], "$.data"),
    (["messageType", "message"], "$.message"),
    (["displayName", "job"], "$.data"),
    (["actor_name", "args"], "$.args or $.kwargs"),
];

fn string<'a>(members: &Members<'a>, key: &str) -> Option<&'a str> {
    members.get(key).filter(|value| value.starts_with('"'))
}

fn notification<'a>(envelope: &Members<'a>) -> Option<Inside<'a>> {
    envelope.get("TopicArn")?;
    (envelope.text("Type")? == "Notification")
        .then(|| string(envelope, "Message").map_or(Inside::Nothing, Inside::Text))
}

fn event<'a>(envelope: &Members<'a>) -> Option<Inside<'a>> {
    envelope.get("detail-type").and(envelope.get("source"))?;
    Some(envelope.get("detail").map_or(Inside::Nothing, Inside::Json))
}

fn stream_failure<'a>(envelope: &Members<'a>) -> Option<Inside<'a>> {
    envelope
        .get("KinesisBatchInfo")
        .or(envelope.get("DDBStreamBatchInfo"))
        .map(|_| Inside::Nothing)
}

fn failure_record<'a>(envelope: &Members<'a>) -> Option<Inside<'a>> {
    let payload = envelope.get("requestPayload")?;
    envelope
        .object("requestContext")?
        .get("functionArn")
        .map(|_| Inside::Json(payload))
}

fn first_record<'a>(envelope: &Members<'a>) -> Option<Members<'a>> {
    json::object(json::array(envelope.get("Records")?)?.first()?)
}

fn notification_to_function<'a>(envelope: &Members<'a>) -> Option<Inside<'a>> {
    let notification = first_record(envelope)?.object("Sns")?;
    Some(string(&notification, "Message").map_or(Inside::Nothing, Inside::Text))
}

fn s3_event<'a>(envelope: &Members<'a>) -> Option<Inside<'a>> {
    (first_record(envelope)?.text("eventSource")? == "aws:s3").then_some(Inside::Nothing)
}

fn celery<'a>(envelope: &Members<'a>) -> Option<Inside<'a>> {
    envelope.get("content-type")?;
    let body = string(envelope, "body")?;
    let is_base64 = envelope
        .object("properties")?
        .text("body_encoding")
        .is_some_and(|name| name == "base64");
    Some(if is_base64 {
        Inside::Base64(body)
    } else {
        Inside::Text(body)
    })
}

fn dramatiq<'a>(envelope: &Members<'a>) -> Option<Inside<'a>> {
    envelope.get("actor_name").and(envelope.get("queue_name"))?;
    let call = Call {
        args: envelope.get("args")?,
        kwargs: envelope.get("kwargs")?,
    };
    Some(call.payload().map_or(Inside::Nothing, Inside::Json))
}

fn nservicebus<'a>(envelope: &Members<'a>) -> Option<Inside<'a>> {
    envelope.object("Headers")?.get("NServiceBus.MessageId")?;
    Some(string(envelope, "Body").map_or(Inside::Nothing, Inside::Base64))
}

fn rebus<'a>(envelope: &Members<'a>) -> Option<Inside<'a>> {
    envelope.object("headers")?.get("rbs2-msg-id")?;
    Some(string(envelope, "body").map_or(Inside::Nothing, Inside::Base64))
}

pub(super) fn open(text: &str) -> Option<(Layer, Inside<'_>)> {
    let members = json::object(text)?;
    ENVELOPES
        .iter()
        .find_map(|envelope| Some((envelope.layer, (envelope.open)(&members)?)))
}

/// Where the payload is, if this is an envelope that paths name in full.
pub(super) fn payload_path(text: &str) -> Option<&'static str> {
    let members = json::object(text)?;
    let found = KEPT_WHOLE
        .iter()
        .find(|(keys, _)| keys.iter().all(|key| members.get(key).is_some()));
    found.map(|(_, path)| *path)
}

/// A task's arguments, in JSON.
pub(super) struct Call<'a> {
    args: &'a str,
    kwargs: &'a str,
}

impl<'a> Call<'a> {
    /// Celery's body is the two, and then what to run afterwards.
    pub fn of_celery(body: &'a str) -> Option<Self> {
        let [args, kwargs, embedded] = json::array(body)?[..] else {
            return None;
        };
        json::object(embedded)?
            .get("callbacks")
            .map(|_| Self { args, kwargs })
    }

    pub fn of_any(text: &'a str) -> Option<Self> {
        let in_object = || {
            let envelope = text.contains("\"kwargs\"").then(|| json::object(text))??;
            Some(Self {
                args: envelope.get("args")?,
                kwargs: envelope.get("kwargs")?,
            })
        };
        Self::of_celery(text).or_else(in_object)
    }

    /// The one object that it was called with, or its named arguments if it has only those.
    pub fn payload(&self) -> Option<&'a str> {
        let has_named = !json::object(self.kwargs)?.0.is_empty();
        match json::array(self.args)?[..] {
            [] if has_named => Some(self.kwargs),
            [only] if !has_named && only.starts_with('{') => Some(only),
            _ => None,
        }
    }

    /// Every value that a path meant for the payload could start at.
    pub fn roots(&self) -> Vec<&'a str> {
        let named = json::object(self.kwargs)
            .into_iter()
            .flat_map(|named| named.0)
            .map(|(_, value)| value);
        json::array(self.args)
            .into_iter()
            .flatten()
            .chain(named)
            .chain([self.kwargs])
            .collect()
    }
}

/// Where an extended client put a payload that was too large for SQS.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Pointer {
    pub bucket: String,
    pub key: String,
}

impl Pointer {
    pub(super) fn read(text: &str) -> Option<Self> {
        let [class, place] = json::array(text)?[..] else {
            return None;
        };
        let place = json::object(place).filter(|_| json::text(class).ends_with("S3Pointer"))?;
        Some(Self {
            bucket: place.text("s3BucketName")?.into(),
            key: place.text("s3Key")?.into(),
        })
    }
}
