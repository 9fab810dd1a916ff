//! Where a stack trace that is logged line by line ends. Joining too much gives one message another's error.

use model::{Level, LogLine};

use super::assemble::MOST_CHARACTERS;
use crate::payload::is_indented;

const TRACEBACK: &str = "Traceback (";

fn links_tracebacks(line: &str) -> bool {
    line.starts_with("During handling") || line.starts_with("The above exception")
}

fn starts_java_trace(line: &str) -> bool {
    line.split_once(": ")
        .is_some_and(|(kind, _)| !kind.contains(' ') && kind.ends_with("Exception"))
}

/// Whether `text` carries on the last of these lines. A runtime's own report is whole already.
pub(super) fn continues(lines: &[LogLine], text: &str) -> bool {
    let [earlier @ .., last] = lines else {
        return false;
    };
    if last.level != Level::Error || last.unhandled.is_some() || last.text.len() >= MOST_CHARACTERS
    {
        return false;
    }
    if text.is_empty()
        || is_indented(text)
        || text.starts_with("Caused by")
        || links_tracebacks(text)
    {
        return true;
    }
    match last.text.rsplit_once(TRACEBACK) {
        Some(_) if text.starts_with(TRACEBACK) => last
            .text
            .trim_end()
            .lines()
            .last()
            .is_some_and(links_tracebacks),
        // Its first line that is not indented is its error, and ends it.
        Some((_, frames)) => frames.contains('\n') && frames.lines().skip(1).all(is_indented),
        // Some handlers say which record failed after its traceback, and not before.
        None if text.starts_with(TRACEBACK) => earlier
            .last()
            .is_none_or(|line| !line.text.starts_with(TRACEBACK)),
        None => {
            starts_java_trace(text) && !starts_java_trace(&last.text) && !last.text.contains('\n')
        }
    }
}
