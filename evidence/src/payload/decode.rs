//! Takes a body out of its envelopes, and puts a changed payload back in.

use std::{borrow::Cow, ops::Range};

use model::{Layer, Message};
use percent_encoding::percent_decode_str;

use super::{
    Pointer,
    encoded::{self, Encoding, Opened},
    envelopes::{self, Call, Inside},
    json,
};

const MOST_LAYERS: usize = 8;

/// How an inner text is written inside its envelope.
#[derive(Clone, Copy)]
enum Wrapping {
    Json,
    Quoted,
    Base64(Encoding),
    QuotedBase64(Encoding),
}

struct Inner {
    text: String,
    at: Range<usize>,
    wrapping: Wrapping,
}

enum Content {
    /// The kind is recognised, and has no payload inside.
    Nothing,
    Inner(Inner),
    /// Why it was left undecoded.
    Unreadable(String),
}

struct Peeled {
    layers: Vec<Layer>,
    content: Content,
}

impl Peeled {
    fn new(layers: Vec<Layer>, whole: &str, part: &str, text: String, wrapping: Wrapping) -> Self {
        let inner = Inner {
            text,
            at: json::span(whole, part),
            wrapping,
        };
        Self {
            layers,
            content: Content::Inner(inner),
        }
    }

    fn without_content(layer: Layer) -> Self {
        Self {
            layers: vec![layer],
            content: Content::Nothing,
        }
    }

    fn unreadable(why: String) -> Self {
        Self {
            layers: Vec::new(),
            content: Content::Unreadable(why),
        }
    }
}

fn peel_object(text: &str) -> Option<Peeled> {
    let (layer, inside) = envelopes::open(text)?;
    Some(match inside {
        Inside::Nothing => Peeled::without_content(layer),
        Inside::Json(value) => Peeled::new(vec![layer], text, value, value.into(), Wrapping::Json),
        Inside::Text(value) => Peeled::new(
            vec![layer],
            text,
            value,
            json::text(value).into(),
            Wrapping::Quoted,
        ),
        Inside::Base64(value) => match encoded::open(&json::text(value)) {
            Some(Opened::Text(inner, encoding)) => {
                let layers = [layer]
                    .into_iter()
                    .chain(encoding.layers().skip(1))
                    .collect();
                Peeled::new(layers, text, value, inner, Wrapping::QuotedBase64(encoding))
            }
            Some(Opened::Unreadable(why)) => Peeled::unreadable(why),
            None => Peeled::without_content(layer),
        },
    })
}

fn peel_array(text: &str) -> Option<Peeled> {
    if text.contains("S3Pointer") && Pointer::read(text).is_some() {
        return Some(Peeled::without_content(Layer::S3Pointer));
    }
    let payload = text
        .contains("\"callbacks\"")
        .then(|| Call::of_celery(text)?.payload())??;
    Some(Peeled::new(
        Vec::new(),
        text,
        payload,
        payload.into(),
        Wrapping::Json,
    ))
}

fn peel_string(text: &str) -> Option<Peeled> {
    let inner = json::is_valid(text).then(|| json::text(text.trim()))?;
    let leads_on =
        json::is_container(&inner) || inner.starts_with('"') || peel_base64(&inner).is_some();
    leads_on.then(|| {
        Peeled::new(
            vec![Layer::JsonString],
            text,
            text.trim(),
            inner.into(),
            Wrapping::Quoted,
        )
    })
}

fn peel_base64(whole: &str) -> Option<Peeled> {
    let text = whole.trim();
    Some(match encoded::open(text)? {
        Opened::Text(inner, encoding) => Peeled::new(
            encoding.layers().collect(),
            whole,
            text,
            inner,
            Wrapping::Base64(encoding),
        ),
        Opened::Unreadable(why) => Peeled::unreadable(why),
    })
}

fn peel(text: &str) -> Option<Peeled> {
    // .NET writes a byte-order mark before its JSON.
    if let Some(json) = text
        .strip_prefix('\u{feff}')
        .filter(|json| json::is_container(json))
    {
        return Some(Peeled::new(
            Vec::new(),
            text,
            json,
            json.into(),
            Wrapping::Json,
        ));
    }
    match text.trim_start().as_bytes().first()? {
        b'{' => peel_object(text),
        b'[' => peel_array(text),
        b'"' => peel_string(text),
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
    /// For each of `layers`, the position of its text among [`Self::texts`].
    depths: Vec<usize>,
}

pub fn decode(body: &str) -> Decoded<'_> {
    let mut decoded = Decoded {
        layers: Vec::new(),
        payload: body.into(),
        envelopes: Vec::new(),
        undecoded: None,
        depths: Vec::new(),
    };
    while let Some(Peeled { layers, content }) = peel(&decoded.payload) {
        let depth = decoded.envelopes.len();
        if depth == MOST_LAYERS {
            decoded.undecoded = Some(format!("It has more than {MOST_LAYERS} layers."));
            break;
        }
        decoded.layers.extend(layers);
        decoded.depths.resize(decoded.layers.len(), depth);
        match content {
            Content::Inner(inner) => decoded
                .envelopes
                .push(std::mem::replace(&mut decoded.payload, inner.text.into())),
            Content::Nothing => break,
            Content::Unreadable(why) => {
                decoded.undecoded = Some(why);
                break;
            }
        }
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

    fn depth_of(&self, is_wanted: impl Fn(Layer) -> bool) -> Option<usize> {
        Some(self.depths[self.layers.iter().position(|layer| is_wanted(*layer))?])
    }

    /// The first envelope that is of this kind.
    pub fn envelope(&self, layer: Layer) -> Option<json::Members<'_>> {
        json::object(self.texts().nth(self.depth_of(|other| other == layer)?)?)
    }

    /// The texts that a framework put around the payload, innermost first. A path may start at any of them too.
    pub fn framework_envelopes(&self) -> impl Iterator<Item = &str> {
        let from = self
            .depth_of(Layer::is_framework)
            .unwrap_or(self.envelopes.len());
        self.envelopes[from..].iter().rev().map(|text| &**text)
    }

    /// The text inside all that AWS and encodings put around it, with a framework's envelope still on.
    pub fn as_published(&self) -> &str {
        let is_binary = |layer| matches!(layer, Layer::Protobuf | Layer::Binary);
        let depth = self.depth_of(|layer| layer.is_framework() || is_binary(layer));
        depth
            .and_then(|depth| self.texts().nth(depth))
            .unwrap_or(&self.payload)
    }

    pub fn is_binary(&self) -> bool {
        self.layers
            .iter()
            .any(|layer| matches!(layer, Layer::Protobuf | Layer::Binary))
    }

    pub fn pointer(&self) -> Option<Pointer> {
        self.layers
            .contains(&Layer::S3Pointer)
            .then(|| Pointer::read(&self.payload))?
    }

    /// Whether it holds something that no search can look into.
    pub fn is_unreadable(&self) -> bool {
        self.undecoded.is_some() || encoded::is_opaque(&self.payload)
    }

    /// What its fields hold in base64, and an S3 event's keys without their URL encoding.
    pub fn texts_in_fields(&self) -> Vec<String> {
        let mut found: Vec<String> = encoded::in_fields(&self.payload).collect();
        let mut read = 0;
        for _ in 1..MOST_LAYERS {
            let unread = std::mem::replace(&mut read, found.len())..found.len();
            let deeper: Vec<String> = found[unread]
                .iter()
                .flat_map(|text| encoded::in_fields(text))
                .collect();
            found.extend(deeper);
        }
        if self.layers.contains(&Layer::S3Event) {
            json::leaves(&self.payload, &mut |keys, value| {
                if keys.last().is_some_and(|key| key == "key") {
                    found.push(
                        percent_decode_str(&json::text(value).replace('+', " "))
                            .decode_utf8_lossy()
                            .into(),
                    );
                }
            });
        }
        found
    }
}

/// One layer's text, as [`rewrap`] meets it.
pub(super) struct Level<'a> {
    pub text: &'a str,
    /// 0 for the body.
    pub depth: usize,
    /// Where in it the next layer in lies. None for the payload.
    pub inner: Option<Range<usize>>,
}

type Change<'a> = &'a dyn Fn(Level) -> Result<Option<String>, String>;

fn wrap(wrapping: Wrapping, text: String) -> Result<String, String> {
    match wrapping {
        Wrapping::Json if !json::is_valid(&text) => {
            Err("its envelope takes only JSON, and the new payload is not JSON".into())
        }
        Wrapping::Json => Ok(text),
        Wrapping::Quoted => Ok(json::quote(&text)),
        Wrapping::Base64(encoding) => encoding.encode(&text),
        Wrapping::QuotedBase64(encoding) => Ok(json::quote(&encoding.encode(&text)?)),
    }
}

fn rewrap_from(text: &str, depth: usize, change: Change) -> Result<Option<String>, String> {
    let inner = match peel(text) {
        Some(Peeled {
            content: Content::Inner(inner),
            ..
        }) if depth < MOST_LAYERS => inner,
        _ => {
            return change(Level {
                text,
                depth,
                inner: None,
            });
        }
    };
    let Some(changed) = rewrap_from(&inner.text, depth + 1, change)? else {
        return change(Level {
            text,
            depth,
            inner: Some(inner.at),
        });
    };
    let written = wrap(inner.wrapping, changed)?;
    let whole = [&text[..inner.at.start], &written, &text[inner.at.end..]].concat();
    let at = inner.at.start..inner.at.start + written.len();
    Ok(Some(
        change(Level {
            text: &whole,
            depth,
            inner: Some(at),
        })?
        .unwrap_or(whole),
    ))
}

/// Rebuilds `text` from the inside out. `change` gets each layer, and `None` leaves it alone. Bytes outside a change
/// are kept. A binary payload that is changed becomes the text that stood for it.
pub(super) fn rewrap(text: &str, change: Change) -> Result<Option<String>, String> {
    rewrap_from(text, 0, change)
}

#[cfg(test)]
pub(super) mod tests {
    use std::io::Write;

    use base64::{Engine, prelude::BASE64_STANDARD};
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
