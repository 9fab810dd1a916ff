//! Recent invocations, each opening onto its log lines.

use std::sync::Arc;

use leptos::prelude::*;
use model::{Invocation, Level, LogReport, Outcome, Start, words};

use crate::{page::Page, ui};

fn row(page: &Page, invocation: &Invocation, open: bool) -> AnyView {
    let failed = invocation.outcome != Outcome::Ok
        || invocation
            .lines
            .iter()
            .any(|line| line.level == Level::Error);
    let lines = ui::logs::lines(&invocation.lines, failed.then_some(page));
    if invocation.request_id.is_empty() {
        return view! { <div class="stretch"><p class="quiet small">{invocation.log_stream.clone()}</p>{lines}</div> }
            .into_any();
    }
    let error = [&invocation.error_type, &invocation.error_message]
        .into_iter()
        .flatten()
        .cloned()
        .collect::<Vec<_>>()
        .join(": ");
    let gist = Some(error)
        .filter(|error| !error.is_empty())
        .or_else(|| invocation.lines.first().map(|line| line.text.clone()));
    let start = invocation.start.map(|start| match start {
        Start::Provisioned => "provisioned".into(),
        start => format!(
            "{} {}",
            if start == Start::SnapStart {
                "SnapStart"
            } else {
                "cold"
            },
            invocation.init_ms.map(words::millis).unwrap_or_default()
        ),
    });
    view! {
        <details open=open id=ui::key("call", (&invocation.request_id, invocation.started_at, invocation.lines.first().map(|line| &line.text)))>
            <summary>
                {ui::time(invocation.started_at)}
                <span>{ui::logs::outcome(invocation)}</span>
                <span class="n">{invocation.duration_ms.map(words::millis)}</span>
                <span class="n">{invocation.max_memory_mb.map(|mb| format!("{mb} MB"))}</span>
                <span>{start.map(|start| ui::tag("info", start))}</span>
                <span class="gist">{gist.map(|gist| words::clip(&gist, 200))}</span>
            </summary>
            <p class="quiet small">"Request " <code>{invocation.request_id.clone()}</code>{invocation.version.as_ref().map(|version| format!(", version {version}"))}</p>
            {lines}
        </details>
    }
    .into_any()
}

/// `report` is None while the logs are being read.
pub fn view(page: &Page, report: Option<&LogReport>, tailing: bool) -> AnyView {
    let levels = [
        ("All", ""),
        ("Warnings", "warn"),
        ("Errors", "error"),
        ("Failed", "failed"),
    ];
    let levels = levels.map(|(label, level)| {
        (
            label.into(),
            page.with(&[("level", level)]),
            page.param("level") == level,
        )
    });
    let open = tailing || !page.param("q").is_empty();
    let list = match report {
        None => ui::loading("Reading the logs…"),
        Some(report) if report.statistics.invocations == 0 => ui::empty("Nothing was logged in this time", "Try a longer range."),
        Some(report) if report.matching == 0 => ui::empty("Nothing matches", "Try a longer range, or another level."),
        Some(report) => view! {
            <div class="panel invocations">
                {report.invocations.iter().any(|invocation| !invocation.request_id.is_empty()).then(|| view! {
                    <div class="headings"><span>"Started"</span><span>"Outcome"</span><span class="n">"Duration"</span><span class="n">"Memory"</span><span>"Start"</span></div>
                })}
                {report.invocations.iter().map(Arc::as_ref).map(|invocation| row(page, invocation, open)).collect_view()}
            </div>
            <p class="quiet small">{format!("The newest {} of {} that match, read {}.", report.invocations.len(), words::count(report.matching), ui::ago(report.to))}</p>
        }
        .into_any(),
    };
    view! { <section><div class="bar"><h2>"Logs"</h2>{ui::filter(page, "Search the logs", "Search the lines, or a request id")}{ui::tabs("segments", "Level", levels.into())}</div>{list}</section> }.into_any()
}
