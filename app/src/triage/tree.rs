//! A payload as a collapsible tree. A value filters the list by it, and a key offers more.

use engine::Engine;
use leptos::prelude::*;
use model::{Node, NodeValue, words::clip};

use super::narrowed;
use crate::page::Page;

/// Links for a path or an attribute.
pub fn tools(page: &Page, field: &str) -> AnyView {
    let columns = page.all("col");
    let with_column: Vec<_> = columns
        .iter()
        .map(String::as_str)
        .filter(|column| *column != field)
        .chain([field])
        .map(|column| ("col", column))
        .collect();
    view! { <span class="tools"><a href=page.with(&with_column)>"column"</a><a href=page.with(&[("by", field)])>"breakdown"</a></span> }.into_any()
}

pub fn value(page: &Page, field: &str, json: &str, shown: &str) -> AnyView {
    let class = if json.starts_with('"') {
        "string"
    } else {
        "literal"
    };
    match json.len() {
        ..=200 if !json.contains(engine::payload::MASK) => view! { <a class=class href=narrowed(page, &Engine::term(field, json)) title="Show only messages with this value">{shown.to_owned()}</a> }.into_any(),
        _ => view! { <span class=class>{clip(shown, 2000)}</span> }.into_any(),
    }
}

pub fn view(page: &Page, node: &Node, depth: usize) -> AnyView {
    let key = node.key.as_ref().map(|key| format!("{}: ", clip(key, 200)));
    let (children, open, close) = match &node.value {
        NodeValue::Scalar(json) => return view! { <div class="leaf">{key}{value(page, &node.path, json, json)}{tools(page, &node.path)}</div> }.into_any(),
        NodeValue::Object(children) => (children, "{", "}"),
        NodeValue::Array(children) => (children, "[", "]"),
    };
    view! {
        <details open=depth < 3 && children.len() <= 40>
            <summary>{key}{open}<span class="folded">{format!(" {} {close}", children.len())}</span></summary>
            <div class="branch">{children.iter().map(|child| view(page, child, depth + 1)).collect_view()}</div>
            {close}
        </details>
    }
    .into_any()
}
