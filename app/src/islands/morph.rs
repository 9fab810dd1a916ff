//! Makes the page match a fresh copy of itself, touching only what differs. Idiomorph does the work: an element
//! with an `id` stays the same element wherever it moves, so each row of a list that changes needs one.

use js_sys::{Object, Reflect};
use wasm_bindgen::prelude::*;
use web_sys::{Element, Node};

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(catch, js_namespace = Idiomorph, js_name = morph)]
    fn idiomorph(old: &Element, new: &Element, options: &Object) -> Result<JsValue, JsValue>;
}

fn differs(old: Node, new: Node) -> bool {
    !old.is_equal_node(Some(&new))
}

/// What the reader has opened, ticked or is typing is not the server's to change.
fn may_update(attribute: String, element: Element) -> bool {
    let is = |selector| element.matches(selector).unwrap_or(false);
    match attribute.as_str() {
        "open" => false,
        "checked" => !is(".tick"),
        "value" => !is("input:focus, textarea:focus"),
        _ => true,
    }
}

pub fn morph(old: &Element, new: &Element) -> Result<(), JsValue> {
    let differs = Closure::<dyn Fn(Node, Node) -> bool>::new(differs);
    let may_update = Closure::<dyn Fn(String, Element) -> bool>::new(may_update);
    let callbacks = Object::new();
    Reflect::set(&callbacks, &"beforeNodeMorphed".into(), differs.as_ref())?;
    Reflect::set(
        &callbacks,
        &"beforeAttributeUpdated".into(),
        may_update.as_ref(),
    )?;
    let options = Object::new();
    Reflect::set(&options, &"callbacks".into(), &callbacks)?;
    idiomorph(old, new, &options).map(drop)
}
