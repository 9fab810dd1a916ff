//! Shortcuts. An element with `data-key` is clicked, or focused if it is a field.

use leptos::ev::KeyboardEvent;
use wasm_bindgen::JsCast;
use web_sys::HtmlElement;

use super::{find, find_all, target};

pub fn press(event: &KeyboardEvent) -> Option<()> {
    let key = event.key();
    if let Some(field) = target(event, "input:not([type=checkbox]), textarea, select") {
        return (key == "Escape").then(|| field.dyn_ref::<HtmlElement>()?.blur().ok())?;
    }
    if event.ctrl_key() || event.meta_key() || event.alt_key() {
        return None;
    }
    let keyed = find_all(&find("body")?, "[data-key]")
        .into_iter()
        .filter(|element| element.get_attribute("data-key").as_ref() == Some(&key));
    let element = keyed
        .filter_map(|element| element.dyn_into::<HtmlElement>().ok())
        .find(|element| element.offset_width() > 0)?;
    event.prevent_default();
    if element.matches("input[type=search]").ok()? {
        return element.focus().ok();
    }
    element.click();
    element.matches("a").ok()?.then(|| element.focus().ok())?
}
