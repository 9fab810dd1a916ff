//! Charts, drawn on the server. The plot stretches, so axes and hover values are HTML around it.

use std::fmt::Write;

use leptos::prelude::*;
use model::{History, Series, Time};

use super::time_with;

/// Bars of equal width, scaled to the tallest.
pub fn bars(counts: &[u64]) -> AnyView {
    let top = counts.iter().copied().max().unwrap_or(0).max(1) as f64;
    let bar = |(at, count): (usize, &u64)| {
        format!(
            "M{at} 20h.75v-{:.1}h-.75z",
            if *count == 0 {
                0.0
            } else {
                (*count as f64 / top * 20.0).max(1.5)
            }
        )
    };
    let path: String = counts.iter().enumerate().map(bar).collect();
    view! { <svg class="bars" viewBox=format!("0 0 {} 20", counts.len()) preserveAspectRatio="none" aria-hidden="true"><path d=path/></svg> }.into_any()
}

/// The last hour. Nothing is drawn for a queue that was empty throughout.
pub fn sparkline(points: &[(Time, u64)]) -> Option<AnyView> {
    let (top, now) = (
        points
            .iter()
            .map(|(_, count)| *count)
            .max()
            .filter(|top| *top > 0 && points.len() > 1)?,
        engine::now(),
    );
    let point = |(at, count): &(Time, u64)| {
        format!(
            "{:.0},{:.1} ",
            120.0 - (now - *at).num_seconds() as f64 / 30.0,
            19.0 - *count as f64 / top as f64 * 18.0
        )
    };
    Some(view! { <svg class="spark" viewBox="0 0 120 20" preserveAspectRatio="none" aria-hidden="true"><polyline points=String::from_iter(points.iter().map(point))/></svg> }.into_any())
}

/// The smallest of 2, 4, 10, 20, 40… that holds `value`, so that its half is round too.
fn ceiling(value: f64) -> f64 {
    (0..40)
        .map(|step| [2.0, 4.0, 10.0][step % 3] * 10f64.powi(step as i32 / 3))
        .find(|top| *top >= value)
        .unwrap_or(value)
}

/// Each run of values is a line of its own, so a gap stays a gap.
fn line(series: &Series, top: f64) -> String {
    let (mut path, mut drawing) = (String::new(), false);
    for (at, value) in series.values.iter().enumerate() {
        if let Some(value) = value {
            let _ = write!(
                path,
                "{}{}.5 {:.1}h0",
                if drawing { 'L' } else { 'M' },
                at,
                100.0 - value / top * 100.0
            );
        }
        drawing = value.is_some();
    }
    path
}

/// The series of `history` at these positions, with `limit` as a dashed line.
pub fn chart(
    title: &'static str,
    history: &History,
    which: &[usize],
    unit: fn(f64) -> String,
    limit: Option<f64>,
) -> AnyView {
    let series: Vec<&Series> = which
        .iter()
        .filter_map(|at| history.series.get(*at))
        .collect();
    let count = series.first().map_or(0, |series| series.values.len());
    let peak = series
        .iter()
        .flat_map(|series| &series.values)
        .flatten()
        .copied()
        .reduce(f64::max);
    let (top, when) = (
        ceiling(peak.unwrap_or(0.0).max(limit.unwrap_or(0.0))),
        |at: usize| history.start + chrono::Duration::seconds(at as i64 * history.step),
    );
    let (parts, slot) = (
        if history.step * count as i64 > 43_200 {
            "d"
        } else {
            ""
        },
        |at: &Time| (*at - history.start).num_seconds() / history.step,
    );
    let column = |at: usize| {
        let values = series.iter().map(|series| {
            format!(
                "{} {}",
                series.name,
                series.values[at].map_or("not known".into(), unit)
            )
        });
        let events = history
            .events
            .iter()
            .filter(|(time, _)| slot(time) == at as i64)
            .map(|(_, label)| label.clone());
        view! { <div><p>{time_with(when(at), parts)}{values.chain(events).map(|text| format!("\n{text}")).collect::<String>()}</p></div> }
    };
    let marks: String = history
        .events
        .iter()
        .map(|(at, _)| format!("M{}.5 0v100", slot(at)))
        .collect();
    let summary = peak.map_or(format!("{title}: no data"), |peak| {
        format!("{title}: the peak is {}", unit(peak))
    });
    view! {
        <figure class="chart">
            <figcaption>
                <b>{title}</b>
                {series.iter().enumerate().filter(|_| series.len() > 1).map(|(at, series)| view! { <span class=format!("key s{at}")>{series.name}</span> }).collect_view()}
                {limit.map(|_| view! { <span class="key limit">"Limit"</span> })}
                {(!marks.is_empty()).then(|| view! { <span class="key mark">"Redrive or update"</span> })}
            </figcaption>
            <div class="y">{[top, top / 2.0, 0.0].map(|value| view! { <span>{unit(value)}</span> })}</div>
            <div class="plot" role="img" aria-label=summary>
                <svg viewBox=format!("0 0 {count} 100") preserveAspectRatio="none">
                    <path class="grid" d=format!("M0 0h{count}M0 50h{count}M0 100h{count}")/>
                    <path class="mark" d=marks/>
                    {limit.map(|limit| view! { <path class="limit" d=format!("M0 {}h{count}", 100.0 - limit / top * 100.0)/> })}
                    {series.iter().enumerate().rev().map(|(at, series)| view! { <path class=format!("s{at}") d=line(series, top)/> }).collect_view()}
                </svg>
                {peak.is_none().then(|| view! { <span class="nothing">"No data for this time"</span> })}
                <div class="hover">{peak.map(|_| (0..count).map(column).collect_view())}</div>
            </div>
            <div class="x">{[0, count / 2, count].map(|at| time_with(when(at), parts))}</div>
        </figure>
    }
    .into_any()
}

pub fn whole(value: f64) -> String {
    model::words::count(value.round() as u64)
}
