//! Live updates: the page fetches its own URL again. Following a link within a page, or typing in a filter, does
//! the same with a new URL.

use std::{cell::Cell, time::Duration};

use leptos::{ev, prelude::*, task::spawn_local};
use wasm_bindgen::{JsCast, JsValue};
use wasm_bindgen_futures::JsFuture;
use web_sys::{DomParser, FormData, HtmlFormElement, Response, SupportedType, UrlSearchParams};

use super::{find, find_all, focus::Focus, keys, morph::morph, target, zone};

/// Milliseconds without an answer before the page says that it is out of date, and before it asks again.
const OVERDUE: f64 = 6_000.0;
const ABANDONED: f64 = 60_000.0;

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// The page does not update itself, and claims nothing.
    Still,
    Live,
    Paused,
    Offline,
}

impl State {
    fn label(self) -> &'static str {
        match self {
            Self::Still => "",
            Self::Live => "Live",
            Self::Paused => "Paused",
            Self::Offline => "Offline",
        }
    }

    /// For a page that has just come from the server.
    fn fresh() -> Self {
        if period().is_some() {
            Self::Live
        } else {
            Self::Still
        }
    }
}

/// Milliseconds between this page's updates.
fn period() -> Option<f64> {
    let seconds: u32 = find("main")?.get_attribute("data-live")?.parse().ok()?;
    Some(f64::from(seconds * 1000))
}

thread_local! {
    /// Counts fetches, so that a slow answer never replaces a newer one.
    static LATEST: Cell<u32> = const { Cell::new(0) };
    /// When the fetch that is under way began.
    static ASKED_AT: Cell<Option<f64>> = const { Cell::new(None) };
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
        let focus = if asked_for { None } else { Focus::note() };
        for selector in ["main", "#source"] {
            let (old, new) = find(selector)
                .zip(fresh.query_selector(selector)?)
                .ok_or("not one of Nixie's pages")?;
            zone::localise(&new);
            morph(&old, &new)?;
        }
        if let Some(focus) = focus {
            focus.keep_or_drop();
        }
        document().set_title(&fresh.title());
    }
    Ok(())
}

fn refresh(state: RwSignal<State>, asked_for: bool) {
    let turn = LATEST.get() + 1;
    LATEST.set(turn);
    ASKED_AT.set(Some(js_sys::Date::now()));
    spawn_local(async move {
        let result = fetch_and_morph(turn, asked_for).await;
        if LATEST.get() == turn {
            ASKED_AT.set(None);
            FETCHED_AT.set(js_sys::Date::now());
            state.set(if result.is_ok() {
                State::fresh()
            } else {
                State::Offline
            });
        }
    });
}

/// Rows hold still while they are ticked or opened, and text while it is selected or being typed.
fn is_in_use() -> bool {
    let selecting = window()
        .get_selection()
        .ok()
        .flatten()
        .is_some_and(|selection| !selection.is_collapsed());
    selecting
        || find(
            "main .tick:checked, .invocations details[open]:focus-within, main form:not([data-instant]) :is(input, textarea, select):focus",
        )
        .is_some()
}

fn tick(state: RwSignal<State>) {
    let now = js_sys::Date::now();
    if let Some(asked_at) = ASKED_AT.get() {
        // A server that hangs never fails the fetch.
        if now - asked_at > OVERDUE {
            state.set(State::Offline);
        }
        if now - asked_at < ABANDONED {
            return;
        }
    }
    let Some(period) = period() else { return };
    if is_in_use() || document().hidden() {
        state.set(State::Paused);
    } else if now - FETCHED_AT.get() >= period - 300.0 {
        refresh(state, false);
    }
}

fn follow_link(event: &ev::MouseEvent, state: RwSignal<State>) -> Option<()> {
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

fn filter(form: &HtmlFormElement, state: RwSignal<State>) -> Result<(), JsValue> {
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
    let state = RwSignal::new(State::Still);
    Effect::new(move || {
        FETCHED_AT.set(js_sys::Date::now());
        state.set(State::fresh());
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
    let label = move || state.get().label();
    view! { <span class="live" role="status" data-state=label>{label}</span> }
}
