//! Base64, and the gzip or binary that may be inside it.

use std::io::{Read, Write};

use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE},
};
use model::Layer;

use super::{binary, json};

const MOST_BYTES: u64 = 4 << 20;
const ANY_PADDING: GeneralPurposeConfig =
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent);
const STANDARD: GeneralPurpose = GeneralPurpose::new(&alphabet::STANDARD, ANY_PADDING);
const URL_SAFE: GeneralPurpose = GeneralPurpose::new(&alphabet::URL_SAFE, ANY_PADDING);

/// How a text was encoded, so that a changed one can be encoded alike.
#[derive(Clone, Copy)]
pub(super) struct Encoding {
    is_url_safe: bool,
    is_gzip: bool,
    /// The text only stands for the bytes, which cannot be made from it.
    pub binary: Option<Layer>,
}

pub(super) enum Opened {
    Text(String, Encoding),
    /// Why there is no text.
    Unreadable(String),
}

impl Encoding {
    pub fn layers(self) -> impl Iterator<Item = Layer> {
        [
            Some(Layer::Base64),
            self.is_gzip.then_some(Layer::Gzip),
            self.binary,
        ]
        .into_iter()
        .flatten()
    }

    pub fn encode(self, text: &str) -> Result<String, String> {
        let mut bytes = text.as_bytes().to_vec();
        if self.is_gzip {
            let mut gzip =
                flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
            bytes = gzip
                .write_all(&bytes)
                .and_then(|()| gzip.finish())
                .map_err(|error| error.to_string())?;
        }
        Ok(if self.is_url_safe {
            BASE64_URL_SAFE.encode(bytes)
        } else {
            BASE64_STANDARD.encode(bytes)
        })
    }
}

pub(super) fn is_base64_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"+/=-_\r\n".contains(&byte)
}

/// Ids and words are made of the same letters, and have only one case.
fn has_both_cases(text: &str) -> bool {
    text.bytes().any(|byte| byte.is_ascii_uppercase())
        && text.bytes().any(|byte| byte.is_ascii_lowercase())
}

/// Whether this is most likely bytes that hold no text, such as ciphertext.
pub(super) fn is_opaque(text: &str) -> bool {
    text.len() >= 44
        && text.trim().bytes().all(is_base64_byte)
        && has_both_cases(text)
        && text.contains(char::is_numeric)
}

fn gunzip(bytes: &[u8]) -> Result<Vec<u8>, String> {
    let mut inner = Vec::new();
    match flate2::read::MultiGzDecoder::new(bytes)
        .take(MOST_BYTES + 1)
        .read_to_end(&mut inner)
    {
        Ok(length) if length as u64 > MOST_BYTES => {
            Err("It is gzip that expands to more than 4 MiB.".into())
        }
        Ok(_) => Ok(inner),
        Err(error) => Err(format!("It is damaged gzip: {error}.")),
    }
}

fn read_binary(bytes: &[u8], encoding: Encoding) -> Option<Opened> {
    let (text, layer) = match binary::protobuf(bytes) {
        Some(fields) => (fields, Layer::Protobuf),
        None => (binary::texts(bytes)?, Layer::Binary),
    };
    Some(Opened::Text(
        text,
        Encoding {
            binary: Some(layer),
            ..encoding
        },
    ))
}

/// Many plain words are valid base64, so it counts only if gzip or text comes out. It may be wrapped in lines.
pub(super) fn open(text: &str) -> Option<Opened> {
    if text.len() < 8 || !text.bytes().all(is_base64_byte) || !has_both_cases(text) {
        return None;
    }
    let is_url_safe = text.contains(['-', '_']);
    let unwrapped = text.replace(['\r', '\n'], "");
    let mut bytes = if is_url_safe {
        URL_SAFE.decode(unwrapped)
    } else {
        STANDARD.decode(unwrapped)
    }
    .ok()?;
    let encoding = Encoding {
        is_url_safe,
        is_gzip: bytes.starts_with(&[0x1f, 0x8b]),
        binary: None,
    };
    if encoding.is_gzip {
        bytes = match gunzip(&bytes) {
            Ok(inner) => inner,
            Err(why) => return Some(Opened::Unreadable(why)),
        };
    }
    // A protobuf message whose first field is text starts with the byte of a line feed.
    if bytes.starts_with(b"\n") && binary::protobuf(&bytes).is_some() {
        return read_binary(&bytes, encoding);
    }
    match str::from_utf8(&bytes) {
        Ok(inner)
            if encoding.is_gzip
                || json::is_container(inner)
                || (inner.len() >= 6 && binary::is_text(inner)) =>
        {
            let is_sure = encoding.is_gzip
                || inner.len() >= 12
                || text.ends_with('=')
                || json::is_container(inner);
            is_sure.then(|| Opened::Text(inner.into(), encoding))
        }
        _ if encoding.is_gzip => read_binary(&bytes, encoding).or(Some(Opened::Unreadable(
            "It is gzip with binary data inside.".into(),
        ))),
        _ => read_binary(&bytes, encoding),
    }
}

/// The texts that the strings of this JSON hold in base64.
pub(super) fn in_fields(json: &str) -> impl Iterator<Item = String> {
    let is_candidate = |piece: &&str| {
        piece.len() >= 8
            && piece
                .bytes()
                .all(|byte| is_base64_byte(byte) || byte == b'\\')
    };
    let pieces = json
        .trim_start()
        .starts_with(['{', '['])
        .then(|| json.split('"'))
        .into_iter()
        .flatten();
    pieces.filter(is_candidate).filter_map(|piece| {
        let quoted = format!("\"{}\"", piece.trim_end_matches('\\'));
        match open(json::text(&quoted).trim())? {
            Opened::Text(text, _) => Some(text),
            Opened::Unreadable(_) => None,
        }
    })
}
