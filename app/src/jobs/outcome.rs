//! Whether a redrive's messages were processed or came back, and why some of that is not known.

use leptos::prelude::*;
use model::{Answer, Job, words};

use crate::ui;

#[component]
pub fn DidItWork(job: Job) -> impl IntoView {
    let counts = job.counts;
    let until = job.follow_until.filter(|_| counts.done > 0)?;
    let is_waiting = until > engine::now();
    let mut doubts = Vec::new();
    let came_back = match job.returns() {
        Answer::Yes(count) => ui::figure("Came back", words::count(count), "in the DLQ again"),
        Answer::No if counts.of_unknown_fate() > 0 => {
            ui::figure("Came back", words::count(0), "when the DLQ was last read")
        }
        Answer::No => ui::figure("Came back", words::count(0), "all are accounted for"),
        Answer::Unknown(unknown) => {
            doubts.push(unknown);
            ui::figure("Came back", "?".into(), "not known")
        }
    };
    if counts.of_unknown_fate() > 0 {
        doubts.extend(
            job.findings
                .returns_unknown
                .filter(|_| counts.came_back > 0),
        );
        doubts.extend(job.findings.processing_unknown);
        doubts.dedup();
    }
    let wait = match counts.of_unknown_fate() {
        0 => String::new(),
        _ if is_waiting => format!("a failure would be back within {}", ui::until(until)),
        _ => "seen neither processed nor back".into(),
    };
    let unknown_label = if is_waiting {
        "Not known yet"
    } else {
        "Not known"
    };
    let doubt =
        |unknown: model::Unknown| view! { <p class="quiet">{ui::prose(&unknown.to_string())}</p> };
    Some(view! {
        <section>
            <h2>"Did it work?"</h2>
            <div class="figures">
                {ui::figure("Processed", words::count(counts.processed), "taken up, and not tried again")}
                {came_back}
                {ui::figure(unknown_label, words::count(counts.of_unknown_fate()), wait)}
            </div>
            {doubts.into_iter().map(doubt).collect_view()}
        </section>
    })
}
