//! What a logger puts before a text message: a time, a level, a thread and its own name, in any order.

use model::Level;
use xxhash_rust::xxh3::Xxh3Default;

use crate::pattern;

/// No logger's prefix is longer.
const LONGEST: usize = 200;

/// Fields that name the thread, task or request which wrote a line. Compared as [`crate::fields::is_named`] does.
pub(super) const STRAND_FIELDS: &[&str] = &[
    "thread",
    "threadname",
    "threadid",
    "tid",
    "pid",
    "processname",
    "worker",
    "workerid",
    "goroutine",
    "fiber",
    "taskid",
    "taskname",
    "jobid",
    "jid",
    "traceid",
    "tr",
    "correlationid",
    "cid",
    "requestid",
    "reqid",
];

#[derive(Debug, Default, PartialEq)]
pub(super) struct Prefix {
    pub level: Option<Level>,
    pub strand: Option<u64>,
    pub length: usize,
}

pub(super) fn level_named(name: &str) -> Option<Level> {
    if name.len() > 11 {
        return None;
    }
    Some(match &*name.to_ascii_lowercase() {
        "fatal" | "ftl" | "panic" | "dpanic" | "emergency" | "alert" | "critical" | "crit" => {
            Level::Error
        }
        "error" | "erro" | "err" | "severe" | "fail" => Level::Error,
        "warn" | "warning" | "wrn" => Level::Warn,
        "info" | "information" | "inf" | "notice" | "success" => Level::Info,
        "debug" | "dbug" | "dbg" | "trace" | "trce" | "verbose" | "vrb" | "fine" => Level::Debug,
        _ => return None,
    })
}

pattern!(
    TIME,
    r"(?-u)^[\[(]?(?:[A-Z], \[|[A-Z]\d{4} )?(?:\d{4}[-/]\d\d[-/]\d\d[T ]|[A-Z][a-z]{2} +\d+,? (?:\d{4} )?)?\d\d?:\d\d[\d:.,]*(?: ?[AP]M|Z| ?[+-]\d\d:?\d\d)?"
);
pattern!(
    LEVEL,
    r"(?-u)\b(?:FATAL|CRITICAL|ERROR|SEVERE|WARN(?:ING)?|NOTICE|INFO|DEBUG|TRACE|FTL|ERRO?|WRN|INF|DBG)\b|(?:^|[\[\t ])(?:fatal|crit|critical|error|fail|warn|warning|info|debug|dbug|trce|Error|Warning|Information) *[\]:\t]"
);
// After the level: separators, brackets, a process id, a logger's dotted name or place in the source, a thread's name.
pattern!(
    AFTER_LEVEL,
    r"(?-u)^(?:[/:\]|\-\s]|[A-Za-z]+[\w-]*\]|\[[ -Z^-~]{0,80}\]|\d+ ---|[\w$<>]+(?:[./:][\w$<>]+)+(?: *[-:] | --|\t|\])|[\w$.]+ +(?:-|--|:) |\w+(?:[-_]\w+)*[-_]\d+ )*"
);
pattern!(LOGGER_BETWEEN_COLONS, r"(?-u)^:[\w.]+:");

/// Words such as `Thread-6` or `ForkPoolWorker-1`, and correlation ids. Times and places in the source are not.
fn strand_in(prefix: &str) -> Option<u64> {
    let words = prefix.split(|c: char| c.is_whitespace() || "[]()|/,".contains(c));
    let mut words = words
        .map(|word| word.trim_end_matches(':'))
        .filter(|word| !word.contains(['.', ':']))
        .filter(|word| word.contains(|c: char| c.is_ascii_digit()))
        .filter(|word| word.bytes().filter(u8::is_ascii_alphabetic).count() >= 2)
        .peekable();
    words.peek()?;
    let mut hash = Xxh3Default::new();
    words.for_each(|word| hash.update(word.as_bytes()));
    Some(hash.digest())
}

impl Prefix {
    pub fn of(line: &str) -> Self {
        let head = line[..line.floor_char_boundary(LONGEST)]
            .lines()
            .next()
            .unwrap_or_default();
        let indent = head.len() - head.trim_start_matches(' ').len();
        // A level is padded to five letters at most. More is a stack trace's indentation.
        if indent > 1 {
            return Self::default();
        }
        let after_time = indent + TIME.find(&head[indent..]).map_or(0, |time| time.end());
        let rest = &head[after_time..];
        let is_marked = after_time > indent || rest.starts_with('[');
        let level = LEVEL.find(rest).filter(|found| {
            let before = &rest[..found.start()];
            let word = found.as_str();
            // `Error: no` is an error's type and message.
            let is_type = word.ends_with("Error:");
            let follows_prose = before.split(' ').filter(|word| is_plain_word(word)).count() > 2;
            !is_type && (before.is_empty() || (is_marked && !follows_prose))
        });
        let Some(found) = level else {
            let spaces = rest.len() - rest.trim_start_matches([' ', '\t', ']']).len();
            let length = if after_time > indent {
                after_time + spaces
            } else {
                0
            };
            return Self {
                length,
                ..Self::default()
            };
        };
        let after = &rest[found.end()..];
        let tail = LOGGER_BETWEEN_COLONS
            .find(after)
            .or_else(|| AFTER_LEVEL.find(after));
        let length = after_time + found.end() + tail.map_or(0, |tail| tail.end());
        Self {
            level: level_named(found.as_str().trim_matches(|c: char| !c.is_alphabetic())),
            strand: strand_in(&head[after_time..length]),
            length,
        }
    }
}

fn is_plain_word(word: &str) -> bool {
    !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphabetic())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_message_starts_after_any_loggers_prefix() {
        for (line, has_strand) in [
            (
                "[2027-01-04 16:55:00,656: ERROR/ForkPoolWorker-1] no luck",
                true,
            ),
            (
                "[2027-01-04 16:55:03,974] [PID 19307] [Thread-6] [dramatiq.worker] [ERROR] no luck",
                true,
            ),
            (
                "16:55:00.209 [pool-1-thread-2] ERROR c.example.Worker - no luck",
                true,
            ),
            (
                "2027-01-04T16:55:00.209Z ERROR 1 --- [shop] [ntContainer#0-1] c.e.Worker   : no luck",
                true,
            ),
            ("2027-01-04 16:55:00,209 - worker - ERROR - no luck", false),
            (
                "2027-01-04 16:55:00,209 ERROR ThreadPoolExecutor-0_1 no luck",
                true,
            ),
            (
                "2027-01-04 16:55:00.209 | ERROR    | __main__:handle:12 - no luck",
                false,
            ),
            ("E, [2027-01-04T16:55:00.209 #1] ERROR -- : no luck", false),
            ("[16:55:00 ERR] no luck", false),
            (
                "2027-01-04T16:55:00.209Z\terror\tshop/main.go:12\tno luck",
                false,
            ),
            ("2027-01-04T16:55:00.209Z [error    ] no luck", false),
            ("2027/01/04 16:55:00 ERROR no luck", false),
            ("[2027-01-04T16:55:00+00:00] app.ERROR: no luck", false),
            ("ERROR:worker:no luck", false),
            ("error: no luck", false),
            ("SEVERE: no luck", false),
        ] {
            let prefix = Prefix::of(line);
            assert_eq!(&line[prefix.length..], "no luck", "{line}");
            assert_eq!(prefix.level, Some(Level::Error), "{line}");
            assert_eq!(prefix.strand.is_some(), has_strand, "{line}");
        }
    }

    #[test]
    fn prose_has_no_level() {
        for line in [
            "got an ERROR from the bank",
            "Error: no luck",
            "    at INFO.run (a.js:1)",
        ] {
            assert_eq!(Prefix::of(line), Prefix::default(), "{line}");
        }
    }
}
