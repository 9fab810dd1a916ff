//! Notes in a store of format 2, and links made with it, know a cause by a hash of the title that it had then. This
//! works those ids out again, so that they still reach their messages. Nothing here may change.

use model::{Fault, Invocation, Level, Outcome, words::clip};
use regex::Captures;

use super::CauseId;
use crate::{
    pattern,
    payload::json::{self, Members},
    records::Record,
};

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
pattern!(
    LEVEL,
    r#"(?-u)\b(?:FATAL|CRITICAL|ERROR|SEVERE|WARN(?:ING)?|INFO|DEBUG|TRACE)\b|(?i)\blevel="?[a-z]+"#
);
pattern!(TYPED, r"^([A-Za-z_][\w.$]*)(?:: ?(.*))?$");
pattern!(
    NAMED_ERROR,
    r"(?m)(?:^|\s)((?:[a-zA-Z_][\w$]*\.)*[A-Z][\w$]*(?:Error|Exception|Timeout|Fault|Exceeded|Rejected|Failure|Failed)|Error|Exception): ?(.*)$"
);

/// An error as format 2 saw it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Seen {
    /// The error in its record, and its invocation's. With neither, its message had no evidence.
    faults: Vec<Fault>,
    outcome: Option<Outcome>,
}

fn mask(text: &str) -> String {
    let line = clip(text.lines().next().unwrap_or_default().trim(), 600);
    let unquoted = QUOTED.replace_all(&line, |found: &Captures| {
        let inner = found[2].trim_matches(['"', '\'', '`', '“', '”']);
        let before = &line[..found.get(2).map_or(0, |quoted| quoted.start())];
        if IDENTIFIER.is_match(inner) && NAMES_CODE.is_match(before) {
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

/// `text` is the whole error, which starts with `kind` if there is one.
fn id(kind: Option<&str>, text: &str) -> CauseId {
    let kind = kind.filter(|kind| IDENTIFIER.is_match(kind));
    let typed = kind.and_then(|kind| {
        Some((
            kind,
            text.strip_prefix(kind)?.trim_start_matches([':', ' ']),
        ))
    });
    CauseId::of(&match typed {
        Some((kind, "")) => kind.into(),
        Some((kind, message)) => format!("{kind}: {}", mask(message)),
        None => mask(text),
    })
}

fn fault_in_json(line: &Members) -> Fault {
    let nested = ["error", "err", "exception"]
        .iter()
        .find_map(|key| line.object(key));
    let within = |members: &Members, keys: &[&str]| {
        keys.iter()
            .find_map(|key| members.text(key))
            .map(String::from)
    };
    let kind = nested
        .as_ref()
        .and_then(|error| within(error, &["name", "type", "errorType"]));
    let kind = kind.or_else(|| within(line, &["errorType", "exception_name"]));
    let message = nested
        .as_ref()
        .and_then(|error| within(error, &["message", "errorMessage"]));
    let message = message.or_else(|| {
        within(
            line,
            &[
                "errorMessage",
                "exception",
                "exc_info",
                "error",
                "message",
                "msg",
            ],
        )
    });
    let message = message.filter(|message| json::object(message).is_none());
    let inner = message
        .map(|message| fault_in(&message))
        .unwrap_or_default();
    Fault {
        kind: kind.or(inner.kind),
        message: inner.message,
    }
}

fn fault_in(text: &str) -> Fault {
    if let Some(line) = json::object(text) {
        return fault_in_json(&line);
    }
    let last_line = || {
        let mut after_frames = text.rsplit_once("\n  File ")?.1.lines().skip(1);
        after_frames.find(|line| !line.starts_with([' ', '\t']) && !line.is_empty())
    };
    let python = text.contains("Traceback (").then(last_line).flatten();
    if let Some(found) = python
        .and_then(|line| TYPED.captures(line.trim_end()))
        .or_else(|| NAMED_ERROR.captures(text))
    {
        return Fault {
            kind: Some(found[1].into()),
            message: found.get(2).map(|message| message.as_str().into()),
        };
    }
    let first = text.lines().next().unwrap_or_default();
    let level = LEVEL.find(first).filter(|level| level.start() < 80);
    let rest = level.map_or(first, |level| &first[level.end()..]);
    Fault {
        kind: None,
        message: Some(rest.trim_start_matches([' ', ']', ':', '\t']).into()),
    }
}

impl Seen {
    pub fn stated(fault: Fault) -> Self {
        Self {
            faults: vec![fault],
            outcome: None,
        }
    }

    pub(crate) fn in_log(record: &Record, invocation: &Invocation) -> Self {
        let mut seen = Self::default();
        let is_bare_trace = record.level.is_none()
            && (record.text.starts_with("Traceback (") || NAMED_ERROR.is_match_at(&record.text, 0));
        if record.level == Some(Level::Error) || is_bare_trace {
            seen.faults.push(fault_in(&record.text));
        }
        let fault = Fault {
            kind: invocation.error_type.clone(),
            message: invocation.error_message.clone(),
        };
        match invocation.outcome {
            Outcome::Ok => {}
            Outcome::Error | Outcome::InitError if fault != Fault::default() => {
                seen.faults.push(fault)
            }
            outcome => seen.outcome = Some(outcome),
        }
        // Only a first line was ever compared.
        for message in seen.faults.iter_mut().flat_map(|fault| &mut fault.message) {
            *message = clip(message.lines().next().unwrap_or_default(), 1000);
        }
        seen
    }

    /// None if the message had no evidence. `hide` applies the configured masks.
    pub fn ids(&self, hide: impl Fn(&str) -> String) -> Vec<CauseId> {
        let of_faults = self
            .faults
            .iter()
            .map(|fault| id(fault.kind.as_deref(), &hide(&fault.to_string())));
        of_faults
            .chain(self.outcome.map(|outcome| CauseId::of(outcome.label())))
            .collect()
    }
}

/// The id of the messages of one shape that have no evidence, then and now.
pub fn of_shape(shape: &str) -> CauseId {
    CauseId::of(&format!("No evidence: {shape}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Format 2 gave this id.
    #[test]
    fn ids_are_those_of_the_release() {
        let text = "ERROR failed: KeyError: 'tax'".into();
        let record = Record {
            level: Some(Level::Error),
            text,
            ..Record::default()
        };
        let ids = Seen::in_log(&record, &Invocation::default()).ids(|text| text.into());
        assert_eq!(ids[0].to_string(), "695f070c");
    }
}
