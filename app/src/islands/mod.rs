//! What runs in the browser. Pages opt in through `data-` attributes, so their markup is written once, on the server.

mod focus;
mod keys;
mod live;
mod morph;
mod zone;

use leptos::prelude::document;
use wasm_bindgen::JsCast;
use web_sys::{Element, Event};
#[cfg(feature = "ssr")]
pub use {live::Live, zone::Zone};

fn find(selector: &str) -> Option<Element> {
    document().query_selector(selector).ok()?
}

fn find_all(within: &Element, selector: &str) -> Vec<Element> {
    let found = within.query_selector_all(selector).ok();
    found
        .iter()
        .flat_map(|list| (0..list.length()).filter_map(|at| list.get(at)?.dyn_into().ok()))
        .collect()
}

/// The event's target, or its nearest ancestor, that matches.
fn target(event: &Event, selector: &str) -> Option<Element> {
    event
        .target()?
        .dyn_into::<Element>()
        .ok()?
        .closest(selector)
        .ok()?
}
