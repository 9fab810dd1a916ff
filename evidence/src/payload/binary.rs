//! The text inside a binary payload, whose schema Nixie does not have.

use itertools::Itertools;

use super::json;

const MOST_DEPTH: usize = 16;
/// Random bytes hold shorter words by chance.
const SHORTEST_WORD: usize = 7;

pub(super) fn is_text(text: &str) -> bool {
    text.chars()
        .all(|c| !c.is_control() || matches!(c, '\n' | '\r' | '\t'))
}

fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

/// A field with a length is text, a message, or bytes.
fn delimited(bytes: &[u8], depth: usize, longest_text: &mut usize) -> String {
    let text = str::from_utf8(bytes).ok().filter(|text| is_text(text));
    // A message whose first field is text starts with the byte of a line feed.
    if text.is_none_or(|text| text.starts_with('\n'))
        && let Some(message) = message(bytes, depth + 1, longest_text)
    {
        return message;
    }
    *longest_text = text.map_or(0, str::len).max(*longest_text);
    json::quote(&text.map_or_else(|| runs_of_text(bytes).join(" "), Into::into))
}

fn message(mut bytes: &[u8], depth: usize, longest_text: &mut usize) -> Option<String> {
    let mut fields = Vec::new();
    while !bytes.is_empty() && depth < MOST_DEPTH {
        let key = varint(&mut bytes).filter(|key| (1..20_000).contains(&(key >> 3)))?;
        let value = match key & 7 {
            0 => varint(&mut bytes)?.to_string(),
            1 => u64::from_le_bytes(bytes.split_off(..8)?.try_into().ok()?).to_string(),
            5 => u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?).to_string(),
            2 => {
                let length = usize::try_from(varint(&mut bytes)?).ok()?;
                delimited(bytes.split_off(..length)?, depth, longest_text)
            }
            _ => return None,
        };
        fields.push((key >> 3, value));
    }
    let member = |(number, values): (u64, Vec<String>)| match &values[..] {
        [one] => format!("\"{number}\":{one}"),
        several => format!("\"{number}\":[{}]", several.join(",")),
    };
    let mut members = fields
        .into_iter()
        .into_group_map()
        .into_iter()
        .sorted()
        .map(member);
    bytes
        .is_empty()
        .then(|| format!("{{{}}}", members.join(",")))
}

/// Protobuf as JSON whose keys are field numbers. Without some text in it, any bytes might pass.
pub(super) fn protobuf(bytes: &[u8]) -> Option<String> {
    let mut longest_text = 0;
    message(bytes, 0, &mut longest_text).filter(|_| longest_text >= 4)
}

fn runs_of_text(bytes: &[u8]) -> Vec<&str> {
    let valid = bytes.utf8_chunks().map(|chunk| chunk.valid());
    valid
        .flat_map(|text| text.split(char::is_control))
        .filter(|run| run.chars().count() >= 3)
        .collect()
}

/// The text in any other format, such as Avro, MessagePack or pickle, as a JSON array.
pub(super) fn texts(bytes: &[u8]) -> Option<String> {
    let runs = runs_of_text(bytes);
    let words = runs
        .iter()
        .flat_map(|run| run.split(|c: char| !c.is_ascii_alphanumeric() && !"-_.@ ".contains(c)));
    let in_words: usize = words
        .map(str::len)
        .filter(|length| *length >= SHORTEST_WORD)
        .sum();
    // Encrypted or compressed bytes have such a word every few thousand.
    (in_words * 100 > bytes.len())
        .then(|| format!("[{}]", runs.into_iter().map(json::quote).join(",")))
}
