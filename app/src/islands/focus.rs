//! After an update that nobody asked for, Enter does what it would have done before, or nothing.

use wasm_bindgen::JsCast;
use web_sys::{Element, HtmlElement};

use super::{document, find_all};

pub struct Focus {
    element: HtmlElement,
    effect: Vec<Option<String>>,
}

/// All that decides what pressing this element does.
fn effect(element: &Element) -> Vec<Option<String>> {
    let mut parts = vec![
        element.get_attribute("href"),
        element.get_attribute("data-copy"),
    ];
    if element.tag_name() == "BUTTON" {
        parts.push(element.get_attribute("value"));
    }
    if let Ok(Some(form)) = element.closest("form[method=post]") {
        parts.push(form.get_attribute("action"));
        let fields = find_all(&form, "input[type=hidden]");
        parts.extend(fields.iter().map(|field| field.get_attribute("value")));
    }
    parts
}

impl Focus {
    pub fn note() -> Option<Self> {
        let element: HtmlElement = document().active_element()?.dyn_into().ok()?;
        Some(Self {
            effect: effect(&element),
            element,
        })
    }

    pub fn keep_or_drop(self) {
        if effect(&self.element) != self.effect {
            let _ = self.element.blur();
        } else if document().active_element().as_ref() != Some(&self.element) {
            // Some browsers drop the focus of an element that is moved.
            let _ = self.element.focus();
        }
    }
}
