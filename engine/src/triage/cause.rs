//! A cause: an error with its variable parts masked.

use std::sync::LazyLock;

use model::words::clip;
use regex::{Captures, Regex};
use xxhash_rust::xxh3::xxh3_64;

use crate::logs::pattern;

#[derive(Debug, PartialEq)]
pub(crate) struct CauseKey {
    /// A hash of the title, so it is the same in every scan.
    pub id: String,
    pub title: String,
    /// Holds nothing from a payload.
    pub error_type: String,
}

pattern!(QUOTED, r#"(^|[\s(\[=:,])("[^"]*"|'[^']*'|`[^`]*`|“[^”]*”)"#);
pattern!(
    NAMES_CODE,
    r"(?i)(?:^|KeyError:|\b(?:reading|setting|field|key|attribute|named|property|column|module|type|constraint|parameter|argument|method|variable|table|relation):?)\s*$"
);
pattern!(IDENTIFIER, r"^[A-Za-z_][A-Za-z0-9_.$]{0,80}$");
pattern!(
    VARIABLE,
    r#"\{.*\}|(https?://[^/\s]+)[^\s"']*|[^\s"'(),;=\[\]]*[\d@/•][^\s"'(),;=\[\]]*"#
);
pattern!(RUNS, r"…(?:[\s,]*…)+");

/// Masks ids, numbers, times, addresses, paths, and quoted or hidden values. A quoted name of a field stays: `'tax'`
/// and `'currency'` missing are two faults.
pub(crate) fn mask(text: &str) -> String {
    let line = clip(text.lines().next().unwrap_or_default().trim(), 600);
    let unquoted = QUOTED.replace_all(&line, |found: &Captures| {
        let inner = found[2].trim_matches(['"', '\'', '`', '“', '”']);
        let is_name = IDENTIFIER.is_match(inner)
            && found
                .get(2)
                .is_some_and(|quoted| NAMES_CODE.is_match(&line[..quoted.start()]));
        if is_name {
            found[0].to_owned()
        } else {
            format!("{}…", &found[1])
        }
    });
    let masked = VARIABLE.replace_all(&unquoted, |found: &Captures| {
        match found.get(1).map(|origin| origin.as_str()) {
            Some(origin) if !origin.contains(|c: char| c.is_ascii_digit() || c == '@') => {
                format!("{origin}/…")
            }
            _ => "…".into(),
        }
    });
    clip(&RUNS.replace_all(&masked, "…"), 160)
}

impl CauseKey {
    fn new(title: String, error_type: &str) -> Self {
        Self {
            id: format!("{:08x}", xxh3_64(title.as_bytes()) as u32),
            title,
            error_type: error_type.into(),
        }
    }

    /// `text` is the whole error, starting with `kind` if there is one.
    pub fn of_fault(kind: Option<&str>, text: &str) -> Self {
        match kind
            .filter(|kind| IDENTIFIER.is_match(kind))
            .and_then(|kind| {
                Some((
                    kind,
                    text.strip_prefix(kind)?.trim_start_matches([':', ' ']),
                ))
            }) {
            Some((kind, "")) => Self::new(kind.into(), kind),
            Some((kind, message)) => Self::new(format!("{kind}: {}", mask(message)), kind),
            None => Self::new(mask(text), "Error"),
        }
    }

    /// The cause of the same error in other words.
    pub fn reworded(&self, text: &str) -> Self {
        Self::of_fault(
            self.title
                .split(':')
                .next()
                .filter(|kind| *kind == self.error_type),
            text,
        )
    }

    /// A failure that the platform names, such as a timeout.
    pub fn named(name: &str) -> Self {
        Self::new(name.into(), name)
    }

    pub fn of_shape(shape: &str) -> Self {
        Self::new(format!("No evidence: {shape}"), "No evidence")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variable_parts_are_masked_and_names_of_fields_are_kept() {
        assert_eq!(
            mask("no answer within 2950 ms for order ORD-7 at 2027-01-02T03:04:05Z"),
            "no answer within … ms for order … at …"
        );
        assert_eq!(
            mask("carrier account 'leeds' doesn't know a@b.example"),
            "carrier account … doesn't know …"
        );
        assert_eq!(
            mask("Cannot read properties of null (reading 'zip')"),
            "Cannot read properties of null (reading 'zip')"
        );
        assert_eq!(
            mask("GET https://api.example.com/users/ann failed"),
            "GET https://api.example.com/… failed"
        );
        assert_eq!(mask(r#"bad record {"who":"ann"}"#), "bad record …");
        assert_ne!(
            CauseKey::of_fault(Some("KeyError"), "KeyError: 'tax'").id,
            CauseKey::of_fault(Some("KeyError"), "KeyError: 'net'").id
        );
    }

    /// Notes are stored under these ids, so they must not change between versions.
    #[test]
    fn ids_are_stable() {
        assert_eq!(
            CauseKey::of_fault(Some("KeyError"), "KeyError: 'tax'").id,
            "695f070c"
        );
    }
}
