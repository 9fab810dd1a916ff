//! Where a record that is logged line by line ends. Joining too much gives one message another's error.

use model::Level;

use super::{Record, output::Output};
use crate::{errors, pattern, payload::is_indented};

/// Bounds what one record keeps in memory. A batch's wrapper holds a traceback for each of its records.
pub(super) const MOST_BYTES: usize = 256_000;
/// A logger writes a record at once, though a shipper may stamp its lines a moment apart.
const MOST_APART_MS: i64 = 5000;

// Lines that are part of a stack trace although they are not indented.
pattern!(
    TRACE_PART,
    r"^(?:[}\])│╭╰]|> File |[Cc]aused by|Wrapped by: |--- End of|\.\.\. \d+ |Stack (?:back)?trace:|#\d+ |Next [\w\\]+: |at \S+.*[)\d]$|\S+\.rb:\d+:in [^:]*$|(?:DETAIL|HINT): |\[(?:SQL|parameters): |\(Background on this error)"
);
pattern!(
    GO_FRAME,
    r"^(?:goroutine \d+ \[|created by |\[signal |[\w./*()\[\]{}@-]+(?:\(.*\))?$)"
);
// A line of an error's message, as pydantic and jsonschema write them.
pattern!(
    MESSAGE_PART,
    r"^(?:[\w.\[\]`-]+$|Failed validating |On instance)"
);

/// What the lines so far end in, which decides what may follow.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Tail {
    #[default]
    Text,
    PythonFrames,
    /// A traceback's last line, which names its error.
    PythonError,
    /// The sentence between two tracebacks.
    PythonLink,
    GoFrames,
    /// A structured line, which is whole.
    Json,
}

/// The records of one stretch, the last of which may still grow.
#[derive(Debug, Default)]
pub(super) struct Joiner {
    pub records: Vec<Record>,
    tail: Tail,
    tail_before: Tail,
}

fn starts_traceback(line: &str) -> bool {
    line.starts_with("Traceback (")
}

fn links_tracebacks(line: &str) -> bool {
    line.starts_with("During handling") || line.starts_with("The above exception")
}

fn is_bare_trace(record: &Record) -> bool {
    record.level.is_none()
        && (starts_traceback(&record.text) || errors::starts_with_error(&record.text))
}

impl Tail {
    fn after(self, line: &str) -> Self {
        match self {
            _ if starts_traceback(line) || line.starts_with('╭') => Self::PythonFrames,
            _ if links_tracebacks(line) => Self::PythonLink,
            _ if line.starts_with("panic: ") || line.starts_with("goroutine ") => Self::GoFrames,
            Self::PythonFrames
                if !line.is_empty() && !is_indented(line) && !TRACE_PART.is_match(line) =>
            {
                Self::PythonError
            }
            tail => tail,
        }
    }
}

impl Joiner {
    /// Whether a trace with no prefix belongs to the last record, as the exception that a logger was given.
    fn is_exception_of_last(&self) -> bool {
        let [earlier @ .., last] = &self.records[..] else {
            return false;
        };
        // Some handlers say which record failed just after its trace, and not before.
        let follows_its_trace = earlier
            .last()
            .is_some_and(|before| is_bare_trace(before) && last.at - before.at < 50);
        last.level >= Some(Level::Warn)
            && self.tail == Tail::Text
            && !last.text.contains("\n\t")
            && !follows_its_trace
    }

    fn continues(&self, output: &Output) -> bool {
        let Some(last) = self.records.last() else {
            return false;
        };
        let line = output.record.text.lines().next().unwrap_or_default();
        let is_whole =
            self.tail == Tail::Json || (last.unhandled.is_some() && last.text.contains('\n'));
        if output.stands_alone || is_whole || output.record.at - last.at > MOST_APART_MS {
            return false;
        }
        if line.is_empty()
            || is_indented(line)
            || links_tracebacks(line)
            || TRACE_PART.is_match(line)
        {
            return true;
        }
        match self.tail {
            Tail::PythonLink => starts_traceback(line),
            Tail::PythonFrames => !starts_traceback(line),
            Tail::PythonError => starts_traceback(line) && errors::wraps_a_batch(&last.text),
            Tail::Json => false,
            Tail::GoFrames => GO_FRAME.is_match(line),
            // Rust's panic has its message on the next line.
            Tail::Text if last.text.ends_with(':') && last.text.contains(" panicked at ") => true,
            Tail::Text if starts_traceback(line) => self.is_exception_of_last(),
            Tail::Text => {
                errors::starts_with_error(line)
                    && !errors::wraps_a_batch(line)
                    && !last.text.trim_end().contains('\n')
                    && self.is_exception_of_last()
            }
        }
    }

    /// A line of an error's message looks like a record of its own, until what is indented under it arrives.
    fn rejoin_message(&mut self, indented: &str) {
        let [.., error, stray] = &self.records[..] else {
            return;
        };
        if stray.level.is_some()
            || stray.message_at > 0
            || stray.text.contains('\n')
            || is_bare_trace(stray)
        {
            return;
        }
        let belongs = match self.tail_before {
            Tail::PythonError => MESSAGE_PART.is_match(&stray.text),
            Tail::Text => indented.trim_start().starts_with("at ") && !error.text.contains("at "),
            _ => false,
        };
        if belongs && let Some(stray) = self.records.pop() {
            self.tail = self.tail_before;
            self.append(&stray.text);
        }
    }

    fn append(&mut self, text: &str) {
        self.tail = text.lines().fold(self.tail, Tail::after);
        if let Some(last) = self
            .records
            .last_mut()
            .filter(|last| last.text.len() < MOST_BYTES)
        {
            last.text.extend(["\n", text]);
        }
    }

    /// Adds the output to the last record if it is the rest of it, and otherwise gives it back.
    pub fn absorb(&mut self, output: Output) -> Option<Output> {
        if !self.continues(&output) {
            return Some(output);
        }
        if is_indented(&output.record.text) {
            self.rejoin_message(&output.record.text);
        }
        self.append(&output.record.text);
        None
    }

    pub fn push(&mut self, record: Record) {
        self.tail_before = self.tail;
        let is_json = record.text.starts_with('{') && record.text.ends_with('}');
        self.tail = if is_json {
            Tail::Json
        } else {
            record.text.lines().fold(Tail::Text, Tail::after)
        };
        self.records.push(record);
    }
}
