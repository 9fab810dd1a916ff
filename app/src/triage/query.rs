//! The search that a page's URL asks for. The browser adds `zone` when the search has a date in it.

use chrono::FixedOffset;
use engine::search::in_zone;
use leptos::prelude::*;

use crate::page::Page;

/// The zone in which the reader sees times, from its minutes ahead of UTC.
fn zone(page: &Page) -> Option<FixedOffset> {
    let minutes: i16 = page.parsed("zone").unwrap_or(0);
    FixedOffset::east_opt(i32::from(minutes) * 60)
}

/// What was typed, with its times in the reader's zone. It means the same in a link, an export or a job.
pub fn typed(page: &Page) -> String {
    let text = page.param("q").trim();
    match zone(page) {
        Some(zone) if zone.local_minus_utc() != 0 => in_zone(text, zone),
        _ => text.into(),
    }
}

/// Says how a time that names no zone was read.
pub fn zone_hint(page: &Page) -> Option<AnyView> {
    let text = page.param("q");
    let zone = zone(page).filter(|zone| in_zone(text, *zone) != text)?;
    let hint = match zone.local_minus_utc() {
        0 => "Times in this search are in UTC.".to_owned(),
        _ => format!("Times in this search are in UTC{zone}."),
    };
    Some(view! { <p class="quiet">{hint}</p> }.into_any())
}
