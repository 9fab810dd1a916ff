//! The pieces that more than one page uses.

pub mod chart;
pub mod logs;

use std::hash::{DefaultHasher, Hash, Hasher};

use leptos::prelude::*;
use model::{Error, Severity, Time, words};

use crate::page::Page;

/// For the elements whose children Leptos does not escape: `textarea` and `title`.
pub fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;")
}

/// An `id` for a row, made from what the row is about. Live updates move such a row, with its focus, and never
/// reuse it for another.
pub fn key(kind: &str, identity: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    identity.hash(&mut hasher);
    format!("{kind}-{:x}", hasher.finish())
}

pub fn textarea(name: String, label: &'static str, rows: u8, text: &str) -> AnyView {
    // A parser drops one line break at the start.
    view! { <textarea name=name aria-label=label rows=rows spellcheck="false" inner_html=format!("\n{}", escape(text))></textarea> }.into_any()
}

/// `tone` is `bad`, `warn`, `good`, `info` or empty. The colour always comes with its word.
pub fn tag(tone: &str, text: impl Into<String>) -> AnyView {
    view! { <span class=format!("tag {tone}")>{text.into()}</span> }.into_any()
}

pub fn tone(severity: Severity) -> &'static str {
    ["bad", "warn", "info", ""][severity as usize]
}

pub fn notice(tone: &str, body: impl IntoView + 'static) -> AnyView {
    view! { <div class=format!("notice {tone}")>{body}</div> }.into_any()
}

/// Text in which commands stand between backticks.
pub fn prose(text: &str) -> AnyView {
    let part = |(at, part): (usize, &str)| match at % 2 {
        0 => part.to_owned().into_any(),
        _ => view! { <code>{part.to_owned()}</code> }.into_any(),
    };
    text.split('`')
        .enumerate()
        .map(part)
        .collect_view()
        .into_any()
}

/// "Could not read" must never look like "empty".
pub fn problem(lead: impl Into<String>, error: &Error) -> AnyView {
    notice(
        "bad",
        view! { <p><strong>{lead.into()}</strong>" "{error.message.clone()}" "{prose(&error.remedy)}</p> },
    )
}

pub fn empty(title: impl Into<String>, text: impl Into<String>) -> AnyView {
    view! { <div class="state"><h2>{title.into()}</h2><p class="quiet">{text.into()}</p></div> }
        .into_any()
}

pub fn loading(text: impl Into<String>) -> AnyView {
    view! { <div class="state"><span class="spinner"></span><p class="quiet">{text.into()}</p></div> }.into_any()
}

pub fn ago(at: Time) -> String {
    format!("{} ago", words::span((engine::now() - at).num_seconds()))
}

pub fn until(at: Time) -> String {
    words::span((at - engine::now()).num_seconds())
}

/// `parts` has `d` for the day and `s` for seconds. The browser rewrites it in the reader's zone.
pub fn time_with(at: Time, parts: &'static str) -> AnyView {
    let format = [
        if parts.contains('d') { "%b %-d " } else { "" },
        "%H:%M",
        if parts.contains('s') { ":%S" } else { "" },
    ]
    .concat();
    view! { <time datetime=at.to_rfc3339_opts(chrono::SecondsFormat::Secs, true) data-parts=parts>{at.format(&format).to_string()}</time> }.into_any()
}

/// With the day, unless it is within the last few hours.
pub fn time(at: Time) -> AnyView {
    time_with(
        at,
        if (engine::now() - at).num_hours().abs() < 12 {
            "s"
        } else {
            "d"
        },
    )
}

pub fn copy(label: &'static str, text: impl Into<String>) -> AnyView {
    view! { <button type="button" class="copy" data-copy=text.into()>{label}</button> }.into_any()
}

/// A heading that starts with `>` is over numbers, and so on the right.
pub fn table(label: &'static str, headings: &[&'static str], rows: Vec<AnyView>) -> AnyView {
    let heading = |text: &&'static str| view! { <th scope="col" class=text.starts_with('>').then_some("n")>{text.trim_start_matches('>')}</th> };
    view! {
        <div class="scroll" role="group" aria-label=label tabindex="0">
            <table><thead><tr>{headings.iter().map(heading).collect_view()}</tr></thead><tbody>{rows}</tbody></table>
        </div>
    }
    .into_any()
}

/// Terms and their values. Those with no value are left out.
pub fn facts(rows: Vec<(&str, Option<AnyView>)>) -> AnyView {
    let row = |(term, value): (&str, Option<AnyView>)| {
        value.map(|value| view! { <dt>{term.to_owned()}</dt><dd>{value}</dd> })
    };
    view! { <dl class="facts">{rows.into_iter().filter_map(row).collect_view()}</dl> }.into_any()
}

pub fn text(value: impl Into<String>) -> Option<AnyView> {
    Some(value.into().into_any())
}

pub fn figure(label: &'static str, value: String, note: impl Into<String>) -> AnyView {
    view! { <div class="figure"><span>{label}</span><b>{value}</b><small>{note.into()}</small></div> }.into_any()
}

/// Links of which one is current.
pub fn tabs(
    class: &'static str,
    label: &'static str,
    links: Vec<(String, String, bool)>,
) -> AnyView {
    let link = |(text, href, current): (String, String, bool)| view! { <a href=href aria-current=current.then_some("page")>{text}</a> };
    view! { <nav class=class aria-label=label>{links.into_iter().map(link).collect_view()}</nav> }
        .into_any()
}

/// Returns the chosen range in seconds, and the links to the others.
pub fn ranges(page: &Page, choices: &[(&str, i64)], default: i64) -> (i64, AnyView) {
    let chosen = page
        .parsed("range")
        .filter(|range| choices.iter().any(|(_, seconds)| seconds == range))
        .unwrap_or(default);
    let links = choices.iter().map(|(label, seconds)| {
        (
            label.to_string(),
            page.with(&[("range", &seconds.to_string())]),
            *seconds == chosen,
        )
    });
    (chosen, tabs("segments", "Time range", links.collect()))
}

/// `total` is None when only whether there is more is known.
pub fn pager(page: &Page, size: usize, shown: usize, total: Option<u64>) -> Option<AnyView> {
    let offset = page.offset(size);
    let has_more = total.map_or(shown == size, |total| ((offset + shown) as u64) < total);
    let link = |number: usize, label: &'static str| view! { <a class="button" href=page.with(&[("page", &number.to_string()), ("m", "")])>{label}</a> };
    let of = total
        .map(|total| format!(" of {}", words::count(total)))
        .unwrap_or_default();
    (offset > 0 || has_more).then(|| {
        view! {
            <div class="pager">
                <span class="quiet">{format!("{}–{}{of}", words::count(offset + shown.min(1)), words::count(offset + shown))}</span>
                {(offset > 0).then(|| link(offset / size, "Previous"))}
                {has_more.then(|| link(offset / size + 2, "Next"))}
            </div>
        }
        .into_any()
    })
}

/// A search box that keeps the page's other parameters, and filters as one types.
pub fn filter(page: &Page, label: &'static str, placeholder: &'static str) -> AnyView {
    view! {
        <form class="filter" role="search" aria-label=label data-instant="">
            <input type="search" name="q" value=page.param("q").to_owned() placeholder=placeholder aria-label=label data-key="/" autocomplete="off" spellcheck="false"/>
            {crate::action::hidden(&page.params_without(&["q", "page", "m", "go"]))}
        </form>
    }
    .into_any()
}
