//! A function's figures, against its limits.

use leptos::prelude::*;
use model::{Function, History, Insights, LogReport, Series, Statistics, words};

use crate::ui;

fn shared(figures: &Statistics, function: Option<&Function>) -> Vec<AnyView> {
    let or_dash = |value: Option<String>| value.unwrap_or("–".into());
    let timeout = function
        .map(|function| format!("; the limit is {}", words::span(function.timeout)))
        .unwrap_or_default();
    let starts = [
        (figures.snap_starts, "SnapStart"),
        (figures.provisioned_starts, "provisioned"),
        (figures.pings, "keep-warm pings left out"),
    ];
    let starts: String = starts
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, what)| format!(", {count} {what}"))
        .collect();
    vec![
        ui::figure(
            "Cold starts",
            words::percent(figures.cold_share()),
            format!("at least {}{starts}", words::count(figures.cold)),
        ),
        ui::figure(
            "Mean init",
            or_dash(figures.init_mean.map(words::millis)),
            figures
                .init_p95
                .map(|ms| format!("p95 {}", words::millis(ms)))
                .unwrap_or_default(),
        ),
        ui::figure(
            "Median duration",
            or_dash(figures.durations.map(|[median, ..]| words::millis(median))),
            figures
                .durations
                .map(|[_, p95, p99]| {
                    format!(
                        "p95 {}, p99 {}{timeout}",
                        words::millis(p95),
                        words::millis(p99)
                    )
                })
                .unwrap_or_default(),
        ),
        ui::figure(
            "Most memory",
            or_dash(figures.max_memory_mb.map(|mb| format!("{mb} MB"))),
            function
                .map(|function| format!("of {} MB", function.memory_mb))
                .unwrap_or_default(),
        ),
    ]
}

/// Only when cold starts are both common and slow.
fn advice(figures: &Statistics, function: Option<&Function>) -> Option<AnyView> {
    let init = figures
        .init_mean
        .filter(|ms| *ms > 1000.0 && figures.cold_share() > 0.03 && figures.invocations >= 20)?;
    let runtime = function
        .and_then(|function| function.runtime.as_deref())
        .unwrap_or_default();
    let can_snap = figures.snap_starts == 0
        && ["java", "python3.1", "dotnet"]
            .iter()
            .any(|name| runtime.starts_with(name));
    let remedy = if can_snap {
        "SnapStart, a smaller package or provisioned concurrency"
    } else {
        "a smaller package or provisioned concurrency"
    };
    Some(ui::notice(
        "",
        view! { <p>{format!("{} of invocations wait about {} for a cold start. If that delay matters, try {remedy}.", words::percent(figures.cold_share()), words::millis(init))}</p> },
    ))
}

pub fn from_logs(report: &LogReport, function: Option<&Function>) -> AnyView {
    let figures = &report.statistics;
    let kinds = format!(
        "{}, {}, {} out of memory",
        words::plural(figures.errors, "error"),
        words::plural(figures.timeouts, "timeout"),
        figures.out_of_memory
    );
    view! {
        <section aria-label="Figures from the logs">
            <div class="figures">
                {ui::figure("Invocations", words::count(figures.invocations), "in the logs")}
                {ui::figure("Failed", words::count(figures.failures()), kinds)}
                {shared(figures, function)}
            </div>
            {advice(figures, function)}
        </section>
    }
    .into_any()
}

pub fn from_insights(insights: &Insights, function: Option<&Function>) -> AnyView {
    view! {
        <section>
            <h2>"From Logs Insights " <span class="quiet">{format!("{} scanned, {}", words::bytes(insights.bytes_scanned), ui::ago(insights.at))}</span></h2>
            <div class="figures">{ui::figure("Invocations", words::count(insights.statistics.invocations), "")}{shared(&insights.statistics, function)}</div>
        </section>
    }
    .into_any()
}

pub fn cold_chart(report: &LogReport) -> AnyView {
    let values = report
        .over_time
        .iter()
        .map(|(_, figures)| (figures.invocations > 0).then(|| figures.cold_share() * 100.0))
        .collect();
    let step =
        ((report.to - report.from).num_seconds() / report.over_time.len().max(1) as i64).max(1);
    let history = History {
        start: report.from,
        step,
        series: vec![Series {
            name: "Cold starts",
            values,
        }],
        ..History::default()
    };
    ui::chart::chart(
        "Share of cold starts",
        &history,
        &[0],
        |share| format!("{share:.0}%"),
        None,
    )
}

pub fn by_version(report: &LogReport) -> Option<AnyView> {
    let row = |(version, figures): &(String, Statistics)| {
        let cells = [
            words::count(figures.invocations),
            words::count(figures.failures()),
            words::percent(figures.cold_share()),
        ];
        let inits = [figures.init_mean, figures.init_p95]
            .map(|ms| ms.map(words::millis).unwrap_or_default());
        view! { <tr><th scope="row">{version.clone()}</th>{cells.into_iter().chain(inits).map(|cell| view! { <td class="n">{cell}</td> }).collect_view()}</tr> }.into_any()
    };
    let headings = [
        "Version",
        ">Invocations",
        ">Failed",
        ">Cold starts",
        ">Mean init",
        ">p95 init",
    ];
    (report.by_version.len() > 1).then(|| {
        ui::table(
            "By version",
            &headings,
            report.by_version.iter().map(row).collect(),
        )
    })
}
