//! Times. The server writes UTC; the browser rewrites them all in the reader's zone, or leaves them.

use js_sys::Date;
use leptos::prelude::*;
use web_sys::Element;

use super::{find, find_all};

const MONTHS: [&str; 12] = [
    "Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec",
];

fn wants_utc() -> bool {
    window()
        .local_storage()
        .ok()
        .flatten()
        .and_then(|storage| storage.get_item("zone").ok()?)
        .is_some_and(|zone| zone == "utc")
}

/// How far the chosen zone is ahead of UTC at that time, in minutes.
fn offset(at: &Date) -> i32 {
    if wants_utc() {
        0
    } else {
        -at.get_timezone_offset() as i32
    }
}

pub fn localise(within: &Element) {
    for time in find_all(within, "time[data-parts]") {
        let at = Date::new(&time.get_attribute("datetime").unwrap_or_default().into());
        let at = Date::new(&(at.get_time() + f64::from(offset(&at)) * 60_000.0).into());
        let parts = time.get_attribute("data-parts").unwrap_or_default();
        let day = if parts.contains('d') {
            format!(
                "{} {} ",
                MONTHS[at.get_utc_month() as usize % 12],
                at.get_utc_date()
            )
        } else {
            String::new()
        };
        let seconds = if parts.contains('s') {
            format!(":{:02}", at.get_utc_seconds())
        } else {
            String::new()
        };
        time.set_text_content(Some(&format!(
            "{day}{:02}:{:02}{seconds}",
            at.get_utc_hours(),
            at.get_utc_minutes()
        )));
    }
}

#[island]
pub fn Zone() -> impl IntoView {
    let label = RwSignal::new("UTC".to_owned());
    let apply = move || {
        let minutes = offset(&Date::new_0());
        let local = format!(
            "Local {}{}:{:02}",
            if minutes < 0 { '−' } else { '+' },
            minutes.abs() / 60,
            minutes.abs() % 60
        );
        label.set(if wants_utc() { "UTC".into() } else { local });
        find("body").iter().for_each(localise);
    };
    Effect::new(apply);
    let switch = move |_| {
        let _ = window()
            .local_storage()
            .ok()
            .flatten()
            .map(|storage| storage.set_item("zone", if wants_utc() { "local" } else { "utc" }));
        apply();
    };
    view! { <button class="zone" type="button" title="The zone of every time shown. Click to switch." on:click=switch>{move || label.get()}</button> }
}
