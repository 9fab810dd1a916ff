//! Takes a body out of its envelopes, and puts a changed payload back in.

use std::{
    borrow::Cow,
    io::{Read, Write},
    ops::Range,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use model::{Layer, Message};

use super::json;

const MOST_LAYERS: usize = 8;
const MOST_BYTES: u64 = 4 << 20;

/// How an inner text is written inside its envelope.
#[derive(Clone, Copy)]
enum Wrapping {
    Json,
    Quoted,
    Base64,
    GzipBase64,
}

struct Inner {
    text: String,
    at: Range<usize>,
    wrapping: Wrapping,
}

struct Peeled {
    layers: &'static [Layer],
    /// None for a kind that is recognised and has no payload inside. The error says why it was left undecoded.
    inner: Option<Result<Inner, String>>,
}

fn member(
    envelope: &str,
    layers: &'static [Layer],
    value: Option<&str>,
    wrapping: Wrapping,
) -> Option<Peeled> {
    let text = |value: &str| {
        if matches!(wrapping, Wrapping::Quoted) {
            json::text(value).into()
        } else {
            value.into()
        }
    };
    Some(Peeled {
        layers,
        inner: value.map(|value| {
            Ok(Inner {
                text: text(value),
                at: json::span(envelope, value),
                wrapping,
            })
        }),
    })
}

fn peel_object(text: &str) -> Option<Peeled> {
    let members = json::object(text)?;
    let has = |key| members.get(key).is_some();
    if has("TopicArn")
        && members
            .text("Type")
            .is_some_and(|kind| kind == "Notification")
    {
        member(
            text,
            &[Layer::Sns],
            members
                .get("Message")
                .filter(|message| message.starts_with('"')),
            Wrapping::Quoted,
        )
    } else if has("detail-type") && has("source") {
        member(
            text,
            &[Layer::Eventbridge],
            members.get("detail"),
            Wrapping::Json,
        )
    } else if has("KinesisBatchInfo") || has("DDBStreamBatchInfo") {
        member(text, &[Layer::StreamFailure], None, Wrapping::Json)
    } else if has("requestPayload")
        && members
            .object("requestContext")
            .is_some_and(|context| context.get("functionArn").is_some())
    {
        member(
            text,
            &[Layer::LambdaDestination],
            members.get("requestPayload"),
            Wrapping::Json,
        )
    } else {
        let record = json::object(json::array(members.get("Records")?)?.first()?)?;
        if let Some(sns) = record.object("Sns") {
            return member(
                text,
                &[Layer::Sns],
                sns.get("Message")
                    .filter(|message| message.starts_with('"')),
                Wrapping::Quoted,
            );
        }
        member(text, &[Layer::S3Event], None, Wrapping::Json).filter(|_| {
            record
                .text("eventSource")
                .is_some_and(|source| source == "aws:s3")
        })
    }
}

/// Many plain words are valid base64, so it counts only if gzip or readable text comes out.
fn peel_base64(whole: &str) -> Option<Peeled> {
    let text = Some(whole.trim()).filter(|text| text.len() >= 8)?;
    let (bytes, at) = (BASE64_STANDARD.decode(text).ok()?, json::span(whole, text));
    if bytes.starts_with(&[0x1f, 0x8b]) {
        let mut inner = Vec::new();
        let inner = match flate2::read::MultiGzDecoder::new(&bytes[..])
            .take(MOST_BYTES + 1)
            .read_to_end(&mut inner)
        {
            Ok(length) if length as u64 > MOST_BYTES => {
                Err("It is gzip that expands to more than 4 MiB.".into())
            }
            Ok(_) => {
                String::from_utf8(inner).map_err(|_| "It is gzip with binary data inside.".into())
            }
            Err(error) => Err(format!("It is damaged gzip: {error}.")),
        };
        return Some(Peeled {
            layers: &[Layer::Base64, Layer::Gzip],
            inner: Some(inner.map(|text| Inner {
                text,
                at,
                wrapping: Wrapping::GzipBase64,
            })),
        });
    }
    let readable = |text: &String| {
        json::is_container(text)
            || (text.len() >= 12 && text.chars().all(|c| !c.is_control() || c.is_whitespace()))
    };
    let text = String::from_utf8(bytes).ok().filter(readable)?;
    Some(Peeled {
        layers: &[Layer::Base64],
        inner: Some(Ok(Inner {
            text,
            at,
            wrapping: Wrapping::Base64,
        })),
    })
}

fn peel(text: &str) -> Option<Peeled> {
    match text.trim_start().as_bytes().first()? {
        b'{' => peel_object(text),
        b'[' => {
            let class = json::text(json::array(text).filter(|items| items.len() == 2)?[0]);
            member(text, &[Layer::S3Pointer], None, Wrapping::Json)
                .filter(|_| class.ends_with("S3Pointer"))
        }
        b'"' => {
            let inner = json::is_valid(text).then(|| json::text(text.trim()))?;
            let leads_on = json::is_container(&inner)
                || inner.starts_with('"')
                || peel_base64(&inner).is_some();
            member(
                text,
                &[Layer::JsonString],
                Some(text.trim()),
                Wrapping::Quoted,
            )
            .filter(|_| leads_on)
        }
        _ => peel_base64(text),
    }
}

pub struct Decoded<'a> {
    pub layers: Vec<Layer>,
    /// The innermost text.
    pub payload: Cow<'a, str>,
    /// The texts around it, outermost first. The first is the body.
    pub envelopes: Vec<Cow<'a, str>>,
    /// Why decoding stopped short.
    pub undecoded: Option<String>,
}

pub fn decode(body: &str) -> Decoded<'_> {
    let mut decoded = Decoded {
        layers: Vec::new(),
        payload: body.into(),
        envelopes: Vec::new(),
        undecoded: None,
    };
    while let Some(peeled) = peel(&decoded.payload) {
        let inner = match peeled.inner.transpose() {
            Ok(_) if decoded.envelopes.len() == MOST_LAYERS => {
                Err(format!("It has more than {MOST_LAYERS} layers."))
            }
            inner => inner,
        };
        decoded.undecoded = inner.as_ref().err().cloned();
        let Ok(inner) = inner else { break };
        decoded.layers.extend(peeled.layers);
        let Some(inner) = inner else { break };
        decoded
            .envelopes
            .push(std::mem::replace(&mut decoded.payload, inner.text.into()));
    }
    decoded
}

impl Decoded<'_> {
    /// The layers, with the one that only a message's attributes reveal.
    pub fn layers_of(&self, message: &Message) -> Vec<Layer> {
        let is_async = ["RequestID", "ErrorCode", "ErrorMessage"]
            .iter()
            .all(|name| message.attributes.contains_key(*name));
        is_async
            .then_some(Layer::LambdaAsync)
            .into_iter()
            .chain(self.layers.iter().copied())
            .collect()
    }

    /// Every layer's text, from the body in to the payload.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.envelopes
            .iter()
            .chain([&self.payload])
            .map(|text| &**text)
    }

    /// The first envelope that is of this kind.
    pub fn envelope(&self, layer: Layer) -> Option<json::Members<'_>> {
        let texts = self.layers.contains(&layer).then(|| self.texts())?;
        json::object(
            texts
                .into_iter()
                .find(|text| peel(text).is_some_and(|peeled| peeled.layers == [layer]))?,
        )
    }
}

/// Rebuilds `text` from the inside out. `change` gets each layer's text, and where in it the next layer in lies, if there
/// is one; `None` leaves it alone. Bytes outside a change are kept.
pub(super) fn rewrap(
    text: &str,
    change: &impl Fn(&str, Option<Range<usize>>) -> Result<Option<String>, String>,
) -> Result<Option<String>, String> {
    fn at_depth(
        text: &str,
        depth: usize,
        change: &impl Fn(&str, Option<Range<usize>>) -> Result<Option<String>, String>,
    ) -> Result<Option<String>, String> {
        let Some(Ok(inner)) = peel(text)
            .and_then(|peeled| peeled.inner)
            .filter(|_| depth < MOST_LAYERS)
        else {
            return change(text, None);
        };
        let Some(changed) = at_depth(&inner.text, depth + 1, change)? else {
            return change(text, Some(inner.at));
        };
        let written = match inner.wrapping {
            Wrapping::Json if !json::is_valid(&changed) => {
                return Err("its envelope takes only JSON, and the new payload is not JSON".into());
            }
            Wrapping::Json => changed,
            Wrapping::Quoted => json::quote(&changed),
            Wrapping::Base64 => BASE64_STANDARD.encode(changed),
            Wrapping::GzipBase64 => {
                let mut gzip =
                    flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
                BASE64_STANDARD.encode(
                    gzip.write_all(changed.as_bytes())
                        .and_then(|()| gzip.finish())
                        .map_err(|error| error.to_string())?,
                )
            }
        };
        let whole = [&text[..inner.at.start], &written, &text[inner.at.end..]].concat();
        Ok(Some(
            change(&whole, Some(inner.at.start..inner.at.start + written.len()))?.unwrap_or(whole),
        ))
    }
    at_depth(text, 0, change)
}

#[cfg(test)]
pub(super) mod tests {
    use serde_json::json;

    use super::*;

    pub fn gzip64(bytes: &[u8]) -> String {
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        gzip.write_all(bytes).unwrap();
        BASE64_STANDARD.encode(gzip.finish().unwrap())
    }

    pub fn sns(message: &str) -> String {
        format!(
            "{{\n  \"Type\" : \"Notification\",\n  \"TopicArn\" : \"t\",\n  \"Message\" : {}\n}}",
            json!(message)
        )
    }

    #[test]
    fn envelopes_unwrap_in_any_nesting() {
        let event = json!({"detail-type": "x", "source": "y", "detail": gzip64(br#"{"a":1}"#)});
        let record = json!({"requestContext": {"functionArn": "f"}, "requestPayload": event});
        let body = BASE64_STANDARD.encode(sns(&record.to_string()));
        let decoded = decode(&body);
        use Layer::*;
        assert_eq!(
            decoded.layers,
            [
                Base64,
                Sns,
                LambdaDestination,
                Eventbridge,
                JsonString,
                Base64,
                Gzip
            ]
        );
        assert_eq!(decoded.payload, r#"{"a":1}"#);
    }

    #[test]
    fn anything_else_stays_as_it_is() {
        for body in [
            "RebuildIndexNow1",
            "<a>b</a>",
            "{\"broken\":",
            "\"just a string\"",
            "12345678",
            " ",
            "[1,2]",
        ] {
            let decoded = decode(body);
            assert_eq!((decoded.layers.len(), &*decoded.payload), (0, body));
        }
    }

    #[test]
    fn a_gzip_bomb_and_endless_nesting_stop_with_a_reason() {
        let bomb = gzip64(&vec![b'0'; 5 << 20]);
        assert_eq!(decode(&bomb).payload, bomb);
        assert!(decode(&bomb).undecoded.unwrap().contains("4 MiB"));
        let deep = (0..10).fold("{}".to_owned(), |inner, _| sns(&inner));
        assert!(decode(&deep).undecoded.unwrap().contains("8 layers"));
    }
}
