//! An empty list, and which of its several meanings it has.

use leptos::prelude::*;
use model::{Answer, Listing, words};

use super::query;
use crate::{page::Page, ui};

#[component]
fn Reason(#[prop(into)] title: String, text: String, children: Children) -> impl IntoView {
    view! {
        <section class="panel list" aria-label="Messages">
            <div class="state">
                <h2>{title}</h2>
                <p class="quiet">{ui::prose(&text)}</p>
                <div class="row">{children()}</div>
            </div>
        </section>
    }
}

fn button(link: String, label: &'static str) -> impl IntoView {
    view! { <a class="button" href=link>{label}</a> }
}

fn wider_searches(page: &Page) -> AnyView {
    let text = query::typed(page);
    let all = page.with(&[("q", ""), ("cause", ""), ("page", ""), ("m", "")]);
    let everywhere = page.link("/search", &[("q", &text)]);
    view! {
        {button(all, "Show all")}
        {(!text.is_empty()).then(|| button(everywhere, "Search every DLQ"))}
    }
    .into_any()
}

pub fn view(page: &Page, listing: &Listing) -> AnyView {
    let (title, text, way_out) = match listing.answer() {
        Answer::Yes(_) if listing.matching > 0 => (
            "This page is past the end",
            format!("The list has {}.", words::messages(listing.matching)),
            button(
                page.with(&[("page", ""), ("m", "")]),
                "Go to the first page",
            )
            .into_any(),
        ),
        Answer::Yes(count) => (
            "No match has this cause",
            format!(
                "The search finds {} under other causes.",
                words::messages(count)
            ),
            button(
                page.with(&[("cause", ""), ("page", ""), ("m", "")]),
                "Show every cause",
            )
            .into_any(),
        ),
        Answer::No => (
            "No message matches",
            format!("None of the {} here does.", words::messages(listing.total)),
            wider_searches(page),
        ),
        Answer::Unknown(unknown) => (
            "No match, but that is not final",
            unknown.to_string(),
            wider_searches(page),
        ),
    };
    view! { <Reason title=title text=text>{way_out}</Reason> }.into_any()
}
