//! Stack traces that start with their error: Java's, Node's, .NET's, Go's, Ruby's, PHP's and Rust's.

use super::{Clarity, Reading, Thrown, known};
use crate::{pattern, payload::is_indented};

// A type whose name says that it is an error, wherever in a line it stands.
pattern!(
    NAMED_ERROR,
    r#"(?:^|[\s\[(:"'=])((?:[A-Za-z_][\w$]*(?:\.|::|\\))*(?:[A-Z][\w$]*)?(?:Error|Exception|Throwable)|(?:[A-Za-z_][\w$]*(?:\.|::|\\))*[A-Z][\w$]*(?:Timeout|Fault|Exceeded|Rejected|Failure|Failed))(?: \[(\w+)\]| \((?:0x[0-9A-Fa-f]+|\d+)\)|\(code: \w+\))?(?:: ?|$|(\()(?:[^"]|$))"#
);
// Any type, where a stack or a `Caused by` shows that it is one.
pattern!(
    ANY_TYPE,
    r"(?:^|: |\s)((?:[A-Za-z_][\w$]*(?:\.|::|\\))+[A-Z][\w$]*|[A-Z][a-z0-9]+[A-Z][\w$]*|^panic)(?:: ?|$)"
);
pattern!(ONE_WORD_TYPE, r"^([A-Z][a-z]+): ");
pattern!(
    CAUSE,
    r"(?m)(?:^\s*[Cc]aused by:|^\s*\[?cause\]?:| ---> )[ \t]*"
);
pattern!(MEMBERS, r"(?m)^\s+\[?(?:errors|recordErrors)\]?: \[$");
pattern!(
    FRAME,
    r#"^\s*at (?:async )?(?:[\w.@]+/+)?(?<function>[^\s(\[]+)(?<file>.*)$|^\s*(?:from )?(?<ruby>\S+\.rb):\d+:in [`'](?<method>[^']+)'$|^#\d+ (?<php>\S+): (?<call>[^(]+)\(|^(?<go>[a-z][\w/-]*\.[\w./*()-]+|panic)\([^"']*\)$"#
);
pattern!(
    RUBY_ERROR,
    r"(?m)\S+\.rb:\d+:in [`']([^']+)': (.*) \(([A-Z][\w:]*)\)$"
);
pattern!(
    CODE,
    r"(?m)^\s+(?:code|statusCode|status): '?([\w.-]+)'?,?$"
);
pattern!(PHP_PLACE, r" (?:in|at) /\S+\.php:\d+\)?$");
pattern!(NUMBERED, r"^\s*(?:\d+: )?");

pub(crate) fn starts_with_error(line: &str) -> bool {
    let line = line.lines().next().unwrap_or_default();
    let is_named = NAMED_ERROR
        .captures(line)
        .is_some_and(|found| found.get(1).is_some_and(|kind| kind.start() == 0));
    let is_qualified = |found: regex::Captures| {
        found
            .get(1)
            .is_some_and(|kind| kind.start() == 0 && kind.as_str().contains('.'))
    };
    is_named || ANY_TYPE.captures(line).is_some_and(is_qualified)
}

pub(super) fn has_cause(text: &str) -> bool {
    CAUSE.is_match(text)
}

fn is_frame(line: &str) -> bool {
    // Jackson's ` at [Source: …]` is part of its message.
    FRAME.is_match(line) || line.starts_with("goroutine ") || line.starts_with("Stack ")
}

fn site(frames: &str) -> Option<String> {
    frames.lines().find_map(|line| {
        let frame = FRAME.captures(line)?;
        let part = |names: &[&str]| {
            names
                .iter()
                .find_map(|name| frame.name(name))
                .map_or("", |part| part.as_str())
        };
        let function = part(&["function", "method", "call", "go"]);
        let is_named = !function.contains(".js:")
            && !function.contains("js:")
            && !function.starts_with("node:");
        if !is_named || !known::is_own_frame(function, part(&["file", "ruby", "php"])) {
            return None;
        }
        // `com.example.Shop.reserve` is `Shop.reserve`.
        let start = function
            .rmatch_indices(['.', '/'])
            .nth(1)
            .map_or(0, |(at, _)| at + 1);
        Some(function[start..].trim_start_matches("Object.").into())
    })
}

/// `KeyError('tax')`, as Python's `repr` has it.
fn arguments(rest: &str) -> &str {
    let inside = rest.rsplit_once(')').map_or(rest, |(inside, _)| inside);
    if inside.contains(' ') && inside.starts_with(['\'', '"']) {
        return inside.trim_matches(['\'', '"']);
    }
    inside
}

/// The first error in `text` whose type says that it is one. The rest of the text is its message.
pub(super) fn named_error_in(text: &str) -> Option<Thrown> {
    let mut offset = 0;
    for line in text.split_inclusive('\n').take(8) {
        // What follows a brace is a payload, and an error in there is not this record's.
        let sentence = line.trim_end().split('{').next().unwrap_or_default();
        let stands_for_a_type = |found: &regex::Captures| {
            let is_bare = ["Error", "Exception"].contains(&&found[1]);
            let has_message = found[0].trim_end().ends_with(':');
            // `Internal Server Error: x` and `HTTP Error` are prose.
            let before = sentence[..found.get(1).map_or(0, |kind| kind.start())].trim_end();
            let is_last_word = before.rsplit(' ').next().is_some_and(|word| {
                word.starts_with(char::is_uppercase) && word.chars().all(char::is_alphabetic)
            });
            !is_bare || before.is_empty() || (has_message && !is_last_word)
        };
        if let Some(found) = NAMED_ERROR.captures_iter(sentence).find(stands_for_a_type) {
            let rest = &text[offset + found.get(3).or(found.get(0))?.end()..];
            let message = if found.get(3).is_some() {
                arguments(rest)
            } else {
                rest
            };
            let code = found.get(2).map(|code| code.as_str().into());
            return Some(Thrown {
                code,
                ..Thrown::new(Some(&found[1]), message)
            });
        }
        offset += line.len();
    }
    None
}

/// The error at the head of a trace, whatever its type is called.
pub(super) fn error_in(head: &str) -> Option<Thrown> {
    let typed = |line: &str, at: usize| {
        let found = ANY_TYPE
            .captures(line.trim_end())
            .or_else(|| ONE_WORD_TYPE.captures(line))?;
        Some(Thrown::new(
            Some(&found[1]),
            &head[at + found.get(0)?.end()..],
        ))
    };
    let mut lines = Vec::new();
    for line in head.split_inclusive('\n').take(8) {
        lines.push((
            line,
            lines
                .last()
                .map_or(0, |(last, at): &(&str, usize)| at + last.len()),
        ));
    }
    // A logger's own sentence may come first, and may quote the error. The line that starts with it is the real one.
    let own_line = lines
        .iter()
        .find(|(line, _)| starts_with_error(line.trim_start()));
    if let Some(&(line, at)) = own_line {
        let at = at + line.len() - line.trim_start().len();
        let named = named_error_in(&head[at..])
            .filter(|error| head[at..].starts_with(error.kind.as_deref().unwrap_or("")));
        return named.or_else(|| typed(line.trim_start(), at));
    }
    named_error_in(head).or_else(|| lines.iter().rev().find_map(|&(line, at)| typed(line, at)))
}

/// One error of a chain: its head, and then its frames.
fn read_one(section: &str, is_known_error: bool) -> Option<Thrown> {
    let head_length: usize = section
        .split_inclusive('\n')
        .take_while(|line| !is_frame(line.trim_end()))
        .map(str::len)
        .sum();
    let (head, frames) = section.split_at(head_length);
    let head = head.trim().trim_end_matches(" {");
    let mut error = if frames.is_empty() && !is_known_error {
        named_error_in(head)?
    } else {
        error_in(head).unwrap_or_else(|| Thrown::new(None, head))
    };
    error.message = PHP_PLACE.replace(&error.message, "").into_owned();
    // Logback prints a missing message as `null`.
    if error.message == "null" && error.kind.is_some() {
        error.message.clear();
    }
    error.site = site(frames);
    // Node prints an error's own fields after its frames, and then whatever else was logged with it.
    let own_fields = frames.split("\n}").next().unwrap_or_default();
    error.code = error
        .code
        .or_else(|| Some(CODE.captures(own_fields)?[1].into()));
    Some(error)
}

fn read_members(list: &str) -> impl Iterator<Item = Reading> {
    let depth = list.len() - list.trim_start_matches([' ', '\n']).len() - 1;
    let starts_member = move |line: &str| {
        line.len() - line.trim_start().len() == depth
            && line.trim_start().starts_with(char::is_alphabetic)
    };
    let mut members: Vec<String> = Vec::new();
    for line in list.lines().skip(1).take_while(|line| is_indented(line)) {
        if starts_member(line) {
            members.push(String::new());
        }
        if let Some(member) = members.last_mut() {
            member.extend([line, "\n"]);
        }
    }
    members
        .into_iter()
        .map(|member| read_chain(member.trim()).placed_by(&member))
}

/// With no message, a root such as `ClosedChannelException` says less than the `ConnectException` around it.
fn with_outer_type(root: Thrown, before: &str) -> Thrown {
    if !root.message.is_empty() {
        return root;
    }
    let start = CAUSE
        .find_iter(before)
        .last()
        .map_or(0, |cause| cause.end());
    match read_one(&before[start..], true) {
        Some(outer)
            if outer.message.is_empty() && outer.kind.is_some() && outer.kind != root.kind =>
        {
            let inner = root
                .kind
                .as_deref()
                .and_then(|kind| kind.rsplit('.').next())
                .unwrap_or_default();
            Thrown {
                message: inner.into(),
                ..outer
            }
        }
        _ => root,
    }
}

fn read_chain(text: &str) -> Reading {
    if let Some(found) = RUBY_ERROR.captures_iter(text).last() {
        let error = Thrown {
            site: Some(found[1].into()),
            ..Thrown::new(Some(&found[3]), &found[2])
        };
        return Reading::one(error, Clarity::Error);
    }
    // What Java lists as suppressed is another error, with causes of its own that are indented.
    let is_own = |cause: &regex::Match| !cause.as_str().trim_start_matches('\n').starts_with('\t');
    let root = match CAUSE.find_iter(text).filter(is_own).last() {
        // Rust's anyhow lists its causes, one to a line.
        Some(cause) if text[cause.end()..].starts_with('\n') => {
            let causes = text[cause.end() + 1..]
                .lines()
                .take_while(|line| is_indented(line));
            let causes: Vec<_> = causes.map(|line| NUMBERED.replace(line, "")).collect();
            Some(Thrown::new(None, &causes.join(": ")))
        }
        Some(cause) => {
            let root = read_one(
                text[cause.end()..].trim_start_matches("(Inner Exception #0) "),
                true,
            );
            root.map(|root| with_outer_type(root, &text[..cause.start()]))
        }
        None => read_one(
            text.split("\nNext ").next().unwrap_or_default(),
            text.starts_with("panic: "),
        ),
    };
    root.map_or(Reading::Nothing, |root| Reading::one(root, Clarity::Error))
}

pub(super) fn read(text: &str) -> Reading {
    let Some(list) = MEMBERS.find(text) else {
        return read_chain(text);
    };
    let mut members = read_members(&text[list.end()..]);
    if known::wraps_a_batch(&text[..list.start()]) {
        return Reading::batch(members, false);
    }
    // The tries of one connection, such as to an IPv4 and an IPv6 address, which fail alike.
    members
        .find(Reading::is_failure)
        .unwrap_or_else(|| read_chain(&text[..list.start()]))
}
