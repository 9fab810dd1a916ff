//! Python's tracebacks, which end with their error and print its causes first.

use super::{Clarity, Reading, Thrown, known, stack};
use crate::pattern;

const TRACEBACK: &str = "Traceback (most recent call last)";

pattern!(
    FRAME,
    r#"^[\s>]*File "([^"]*)", line \d+(?:, in (\S+))?|^│ (\S+):\d+ in (\S+)"#
);
pattern!(ERROR, r"^([A-Za-z_][\w.<>]*)(?:: ?(.*))?$");
// The margin that an exception group draws.
pattern!(MARGIN, r"^ +(?:\| ?|\+ Exception Group |\+-.*)");

/// How a traceback relates to the one before it.
#[derive(Clone, Copy, Default, PartialEq)]
enum Link {
    #[default]
    None,
    /// It was raised from it.
    Cause,
    /// It was raised while that was being handled.
    Context,
}

#[derive(Default)]
struct Traceback {
    link: Link,
    outermost_function: Option<String>,
    innermost_function: Option<String>,
    site: Option<String>,
    error: Option<Thrown>,
}

impl Traceback {
    fn add(&mut self, line: &str) {
        if let Some(error) = &mut self.error {
            error.message.extend(["\n", line]);
        } else if let Some(frame) = FRAME.captures(line) {
            let part = |at: usize| {
                frame
                    .get(at)
                    .or(frame.get(at + 2))
                    .map_or("", |part| part.as_str())
            };
            let (file, function) = (part(1), part(2));
            self.outermost_function
                .get_or_insert_with(|| function.into());
            self.innermost_function = Some(function.into());
            if known::is_own_frame(function, file) && !function.is_empty() {
                self.site = Some(function.into());
            }
        } else if let Some(found) = ERROR.captures(line) {
            let message = found.get(2).map_or("", |message| message.as_str());
            self.error = Some(Thrown::new(Some(&found[1]), message));
        }
    }

    fn kind(&self) -> &str {
        let kind = self.error.as_ref().and_then(|error| error.kind.as_deref());
        kind.unwrap_or_default()
            .rsplit('.')
            .next()
            .unwrap_or_default()
    }

    fn is_wrapper(&self) -> bool {
        known::is_batch_wrapper(self.kind()) || self.kind().ends_with("ExceptionGroup")
    }

    /// A missed lookup, after which the code went on to something else that failed.
    fn is_detour_before(&self, next: &Self) -> bool {
        let is_translated = next.innermost_function == self.outermost_function;
        let is_rethrown = next.kind().contains("Retry") || next.kind().contains("Reject");
        next.link == Link::Context
            && known::LOOKUP_KINDS.contains(&self.kind())
            && !is_translated
            && !is_rethrown
    }
}

fn tracebacks(text: &str) -> Vec<Traceback> {
    let mut all: Vec<Traceback> = Vec::new();
    let mut link = Link::None;
    for line in text.lines() {
        let line = MARGIN
            .find(line)
            .map_or(line, |margin| &line[margin.end()..]);
        if line.contains(TRACEBACK) {
            all.push(Traceback {
                link: std::mem::take(&mut link),
                ..Traceback::default()
            });
        } else if line.starts_with("The above exception") {
            link = Link::Cause;
        } else if line.starts_with("During handling") {
            link = Link::Context;
        } else if let Some(last) = all.last_mut() {
            last.add(line);
        }
    }
    all
}

fn root(chain: &[Traceback]) -> Reading {
    let detours = chain
        .windows(2)
        .take_while(|pair| pair[0].is_detour_before(&pair[1]))
        .count();
    let root = &chain[detours];
    let Some(error) = &root.error else {
        return Reading::Nothing;
    };
    let thrown = Thrown {
        site: root.site.clone(),
        message: error.message.trim().into(),
        ..error.clone()
    };
    Reading::one(thrown, Clarity::Error)
}

/// None when the text has no traceback.
pub(super) fn read(text: &str) -> Option<Reading> {
    let (before, _) = text.split_once(TRACEBACK)?;
    let mut all = tracebacks(text);
    // Lambda's runtime puts the error first, and its own traceback last.
    if let Some(last) = all.last_mut().filter(|last| last.error.is_none()) {
        last.error = stack::error_in(before.trim());
    }
    let is_batch = all.iter().any(Traceback::is_wrapper) || known::wraps_a_batch(before);
    let chains = all.chunk_by(|_, next| next.link != Link::None);
    let mut roots = chains.filter(|chain| !chain[0].is_wrapper()).map(root);
    if is_batch {
        // Records that run at once fail in any order.
        let in_order = !text.contains("async") && !text.contains("ExceptionGroup");
        return Some(Reading::batch(roots, in_order));
    }
    roots.find(Reading::is_failure)
}
