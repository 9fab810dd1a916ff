//! Times. The server writes UTC; the browser rewrites them all in the reader's zone, or leaves them.

use js_sys::{Date, Reflect, RegExp};
use leptos::prelude::*;
use wasm_bindgen::JsCast;
use web_sys::{Element, Event, FormData};

use super::{find, find_all, target};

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

/// A time is typed as times are shown. So a search with a date in it says which zone that was, on that date.
fn add_zone_to_search(event: &Event) -> Option<()> {
    target(event, "form[role=search]")?;
    let fields: FormData = Reflect::get(event, &"formData".into())
        .ok()?
        .dyn_into()
        .ok()?;
    fields.delete("zone");
    let dates = RegExp::new(r"\d{4}-\d\d-\d\d", "").exec(&fields.get("q").as_string()?)?;
    let noon = Date::new(&format!("{}T12:00", dates.get(0).as_string()?).into());
    fields.set_with_str("zone", &offset(&noon).to_string()).ok()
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
    Effect::new(|| {
        window_event_listener_untyped("formdata", |event| _ = add_zone_to_search(&event));
    });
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
