//! Makes the page match a fresh copy of itself, touching only what differs, so focus and scroll stay put.

use wasm_bindgen::JsCast;
use web_sys::{Element, HtmlInputElement, Node};

fn is_same_thing(old: &Element, new: &Element) -> bool {
    old.tag_name() == new.tag_name()
        && old.id() == new.id()
        && old.get_attribute("name") == new.get_attribute("name")
}

fn sync_attributes(old: &Element, new: &Element) {
    let names = |element: &Element| {
        element
            .get_attribute_names()
            .iter()
            .filter_map(|name| name.as_string())
            .collect::<Vec<_>>()
    };
    // Whether a disclosure is open is the reader's choice.
    for name in names(old)
        .into_iter()
        .chain(names(new))
        .filter(|name| name != "open")
    {
        match new.get_attribute(&name) {
            value if value == old.get_attribute(&name) => {}
            Some(value) => {
                let _ = old.set_attribute(&name, &value);
                if let Some(input) = old
                    .dyn_ref::<HtmlInputElement>()
                    .filter(|_| name == "value" && !old.matches(":focus").unwrap_or(false))
                {
                    input.set_value(&value);
                }
            }
            None => drop(old.remove_attribute(&name)),
        }
    }
}

pub fn morph(old: &Node, new: &Node) {
    if old.is_equal_node(Some(new)) {
        return;
    }
    let (Some(old), Some(new)) = (old.dyn_ref::<Element>(), new.dyn_ref::<Element>()) else {
        return replace(old, new);
    };
    if !is_same_thing(old, new) {
        return replace(old, new);
    }
    sync_attributes(old, new);
    let (mut kept, mut fresh) = (old.first_child(), new.first_child());
    while kept.is_some() || fresh.is_some() {
        let next = (
            kept.as_ref().and_then(Node::next_sibling),
            fresh.as_ref().and_then(Node::next_sibling),
        );
        match (&kept, &fresh) {
            (Some(kept), Some(fresh)) => morph(kept, fresh),
            (Some(kept), None) => drop(old.remove_child(kept)),
            (None, fresh) => drop(fresh.as_ref().map(|fresh| old.append_child(fresh))),
        }
        (kept, fresh) = next;
    }
}

fn replace(old: &Node, new: &Node) {
    let _ = old
        .parent_node()
        .map(|parent| parent.replace_child(new, old));
}
