//! Log lines, and an invocation's outcome.

use leptos::prelude::*;
use model::{Invocation, LogLine, Outcome, words};

use super::{tag, time_with};
use crate::page::Page;

const MOST_LINES: usize = 100;

pub fn outcome(invocation: &Invocation) -> AnyView {
    match invocation.outcome {
        Outcome::Ok if invocation.duration_ms.is_none() && !invocation.request_id.is_empty() => {
            tag("", "No report")
        }
        Outcome::Ok => tag("good", "OK"),
        outcome => tag("bad", outcome.label()),
    }
}

/// With `page`, anything that looks like a message's id links to a search of the DLQs for it.
pub fn lines(lines: &[LogLine], page: Option<&Page>) -> AnyView {
    let linked = |text: &str| {
        let is_id_part = |c: char| c.is_ascii_hexdigit() || c == '-';
        let id = text.split(|c| !is_id_part(c)).find(|word| word.len() == 36);
        match page.zip(id).and_then(|(page, id)| Some((page, id, text.split_once(id)?))) {
            Some((page, id, (before, after))) => {
                view! { {before.to_owned()}<a href=page.link("/search", &[("q", id), ("go", "1")])>{id.to_owned()}</a>{after.to_owned()} }.into_any()
            }
            None => text.to_owned().into_any(),
        }
    };
    let line = |line: &LogLine| view! { <li class=line.level.to_string()>{time_with(line.at, "s")}<span>{linked(&words::clip(&line.text, 4000))}</span></li> };
    let skipped = lines.len().saturating_sub(MOST_LINES);
    view! {
        <ol class="log">
            {(skipped > 0).then(|| view! { <li class="quiet">{format!("{} before these", words::plural(skipped, "line"))}</li> })}
            {lines[skipped..].iter().map(line).collect_view()}
            {lines.is_empty().then(|| view! { <li class="quiet">"The handler logged nothing."</li> })}
        </ol>
    }
    .into_any()
}
