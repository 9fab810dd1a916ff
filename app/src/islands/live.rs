//! Live updates: the page fetches its own URL again. Following a link within a page, or typing in a filter, does
//! the same with a new URL.

use std::{cell::Cell, time::Duration};

use leptos::{ev, prelude::*, task::spawn_local};
use wasm_bindgen::{JsCast, JsValue};
use wasm_bindgen_futures::JsFuture;
use web_sys::{DomParser, FormData, HtmlFormElement, Response, SupportedType, UrlSearchParams};

use super::{find, find_all, keys, morph::morph, target, zone};

thread_local! {
    /// Counts fetches, so that a slow answer never replaces a newer one.
    static LATEST: Cell<u32> = const { Cell::new(0) };
    static BUSY: Cell<bool> = const { Cell::new(false) };
    static FETCHED_AT: Cell<f64> = const { Cell::new(0.0) };
}

async fn fetch_and_morph(turn: u32, asked_for: bool) -> Result<(), JsValue> {
    let response: Response = JsFuture::from(window().fetch_with_str(&window().location().href()?))
        .await?
        .dyn_into()?;
    // Signed out, or sent on by a search that found one thing.
    if response.redirected() {
        return window().location().assign(&response.url());
    }
    let html = JsFuture::from(response.text()?)
        .await?
        .as_string()
        .unwrap_or_default();
    let fresh = DomParser::new()?.parse_from_string(&html, SupportedType::TextHtml)?;
    if LATEST.get() == turn && (asked_for || !is_in_use()) {
        for selector in ["main", "#source"] {
            let (old, new) = find(selector)
                .zip(fresh.query_selector(selector)?)
                .ok_or("not one of Nixie's pages")?;
            zone::localise(&new);
            morph(&old, &new);
        }
        document().set_title(&fresh.title());
    }
    Ok(())
}

fn refresh(state: RwSignal<&'static str>, asked_for: bool) {
    let turn = LATEST.get() + 1;
    LATEST.set(turn);
    BUSY.set(true);
    spawn_local(async move {
        let result = fetch_and_morph(turn, asked_for).await;
        if LATEST.get() == turn {
            BUSY.set(false);
            FETCHED_AT.set(js_sys::Date::now());
            state.set(if result.is_ok() { "Live" } else { "Offline" });
        }
    });
}

/// Rows hold still while they are ticked, and text while it is selected or being typed.
fn is_in_use() -> bool {
    let selecting = window()
        .get_selection()
        .ok()
        .flatten()
        .is_some_and(|selection| !selection.is_collapsed());
    selecting
        || find(
            "main .tick:checked, main form:not([data-instant]) :is(input, textarea, select):focus",
        )
        .is_some()
}

fn tick(state: RwSignal<&'static str>) {
    let Some(seconds) =
        find("main").and_then(|main| main.get_attribute("data-live")?.parse::<u32>().ok())
    else {
        return;
    };
    if is_in_use() {
        state.set("Paused");
    } else if !BUSY.get()
        && !document().hidden()
        && js_sys::Date::now() - FETCHED_AT.get() >= f64::from(seconds * 1000) - 300.0
    {
        refresh(state, false);
    }
}

fn follow_link(event: &ev::MouseEvent, state: RwSignal<&'static str>) -> Option<()> {
    let plain_click =
        event.button() == 0 && !(event.ctrl_key() || event.meta_key() || event.shift_key());
    let href = target(event, "main a[href]")
        .filter(|_| plain_click)?
        .get_attribute("href")?;
    let is_narrow = window().inner_width().ok()?.as_f64()? < 1100.0;
    // On a narrow screen the link's target is further down, and the browser's own jump is wanted.
    (href.split(['?', '#']).next()? == window().location().pathname().ok()?
        && !(is_narrow && href.contains('#')))
    .then(|| event.prevent_default())?;
    window()
        .history()
        .ok()?
        .push_state_with_url(&JsValue::NULL, "", href.split('#').next())
        .ok()?;
    refresh(state, true);
    Some(())
}

fn filter(form: &HtmlFormElement, state: RwSignal<&'static str>) -> Result<(), JsValue> {
    let query =
        UrlSearchParams::new_with_str_sequence_sequence(&FormData::new_with_form(form)?.into())?;
    window().history()?.replace_state_with_url(
        &JsValue::NULL,
        "",
        Some(&format!("?{}", String::from(query.to_string()))),
    )?;
    refresh(state, true);
    Ok(())
}

fn click(event: &ev::MouseEvent) -> Option<()> {
    if let Some(all) = target(event, "[data-tick-all]") {
        let on = all.dyn_ref::<web_sys::HtmlInputElement>()?.checked();
        find_all(&find("main")?, ".tick")
            .iter()
            .filter_map(|tick| tick.dyn_ref::<web_sys::HtmlInputElement>())
            .for_each(|tick| tick.set_checked(on));
    }
    let button = target(event, "[data-copy]")?;
    // The clipboard exists only on HTTPS and on the machine itself.
    window()
        .is_secure_context()
        .then(|| {
            window()
                .navigator()
                .clipboard()
                .write_text(&button.get_attribute("data-copy").unwrap_or_default())
        })
        .map(drop)?;
    button.set_attribute("data-copied", "").ok()
}

#[island]
pub fn Live() -> impl IntoView {
    let state = RwSignal::new("");
    Effect::new(move || {
        FETCHED_AT.set(js_sys::Date::now());
        state.set("Live");
        let _ = document()
            .document_element()
            .map(|html| html.set_attribute("data-hydrated", ""));
        set_interval(move || tick(state), Duration::from_millis(250));
        let typed = debounce(Duration::from_millis(120), move |form: HtmlFormElement| {
            drop(filter(&form, state))
        });
        let typed = std::cell::RefCell::new(typed);
        window_event_listener(ev::input, move |event| {
            _ = target(&event, "form[data-instant]")
                .and_then(|form| form.dyn_into().ok())
                .map(&mut *typed.borrow_mut())
        });
        window_event_listener(ev::click, move |event| {
            _ = click(&event).or_else(|| follow_link(&event, state))
        });
        window_event_listener(ev::popstate, move |_| refresh(state, true));
        window_event_listener(ev::keydown, |event| _ = keys::press(&event));
    });
    view! { <span class="live" role="status" data-state=move || state.get()>{move || state.get()}</span> }
}
