//! The middle column: the messages that match, and what can be done with them.

use leptos::prelude::*;
use model::{Address, Line, Listing, Place, Role, words};

use super::{PAGE_SIZE, narrowed, no_match, selection};
use crate::{action::hidden, page::Page, ui};

fn row(page: &Page, line: &Line, key: Option<&'static str>, is_current: bool) -> AnyView {
    let flags = [
        (line.came_back, "came back"),
        (line.duplicate, "duplicate"),
        (line.bystander, "bystander"),
        (line.guessed, "guess"),
    ];
    view! {
        <tr class=is_current.then_some("current")>
            <td><input type="checkbox" class="tick" id=format!("tick-{}", line.id) name="ids[]" value=line.id.clone() aria-label="Tick this message" data-key=is_current.then_some("x")/></td>
            <td class="quiet">{ui::time(line.sent_at)}</td>
            {line.columns.iter().map(|value| view! { <td>{value.clone()}</td> }).collect_view()}
            <td class="wide">
                <a href=page.with(&[("m", &line.id)]) + "#message" data-key=key aria-current=is_current.then_some("true")>
                    {flags.into_iter().filter(|(is, _)| *is).map(|(_, flag)| ui::tag("warn", flag)).collect_view()}
                    {line.group.as_ref().map(|group| ui::tag("", words::clip(group, 20)))}
                    {line.summary.clone()}
                </a>
            </td>
        </tr>
    }
    .into_any()
}

/// Enter in a field presses its form's first button. So a copy of all has a form of its own.
const COPY_ALL_FORM: &str = "copy-all";

#[component]
fn CopyBox(scope: &'static str) -> impl IntoView {
    let form = (scope == "all").then_some(COPY_ALL_FORM);
    view! {
        <div class="row">
            <input name=format!("to_{scope}") form=form placeholder="Another queue" aria-label="The queue to copy to"/>
            <button name="act" form=form value=format!("copy:{scope}")>"Copy…"</button>
        </div>
    }
}

/// The same actions for "all that match" and for "those ticked". Styles show one set or the other.
fn actions(page: &Page, at: &Address, listing: &Listing, scope: &'static str) -> AnyView {
    let (place, operates, all) = (page.place(), page.may(Role::Operator, at), scope == "all");
    let act = |kind: &str, class: &'static str, key: Option<&'static str>, label: String| view! { <button name="act" value=format!("{kind}:{scope}") class=class data-key=key>{label}</button> };
    let drains = selection(page).is_empty()
        && listing
            .coverage
            .as_ref()
            .is_some_and(|coverage| !coverage.complete);
    let these = if !all {
        "ticked".into()
    } else if drains {
        "everything".into()
    } else if listing.matching == 1 {
        "this one".into()
    } else {
        format!("all {}", words::count(listing.matching))
    };
    let export = |format: &'static str, label: &'static str| {
        match all {
        true => view! { <a href=page.queue_link(at, "/export", &[("from", place.into()), ("q", &selection(page)), ("format", format)]) download="">{label}</a> }.into_any(),
        false => view! { <button formmethod="get" formaction=page.queue_link(at, "/export", &[]) name="format" value=format>{label}</button> }.into_any(),
    }
    };
    let main = operates.then(|| match place {
        Place::Archive => act("restore", "primary", Some("r"), format!("Restore {these}…")).into_any(),
        _ => view! { {act("redrive", "primary", Some("r"), format!("Redrive {these}…"))}{act("delete", "", Some("d"), "Delete…".into())} }.into_any(),
    });
    view! {
        <div class=format!("actions {scope}")>
            {main}
            <details class="menu up">
                <summary class="button">"More"</summary>
                <div>
                    {export("jsonl", "Export as JSON Lines")}
                    {export("csv", "Export as CSV")}
                    {operates.then(|| view! {
                        {match place {
                            Place::Queue => Some(act("take", "", None, "Take custody…".into())),
                            Place::Custody => Some(act("put_back", "", None, "Put back in the queue…".into())),
                            Place::Archive => None,
                        }}
                        {(place != Place::Queue).then(|| act("erase", "", None, "Erase for good…".into()))}
                        <CopyBox scope=scope/>
                    })}
                </div>
            </details>
            {(!all).then(|| view! { <button type="reset" class="link"><span class="ticked-count"></span>" ticked. Clear"</button> })}
        </div>
    }
    .into_any()
}

pub fn view(page: &Page, at: &Address, listing: &Listing, current: &str) -> AnyView {
    if listing.lines.is_empty() {
        return no_match::view(page, listing);
    }
    let (columns, position) = (
        page.all("col"),
        listing.lines.iter().position(|line| line.id == current),
    );
    let key = |at: usize| {
        if at == position.map_or(0, |position| position + 1) {
            Some("j")
        } else {
            (Some(at + 1) == position).then_some("k")
        }
    };
    let column = |name: &String| {
        let others: Vec<_> = [("col", "")]
            .into_iter()
            .chain(
                columns
                    .iter()
                    .filter(|other| *other != name)
                    .map(|other| ("col", other.as_str())),
            )
            .collect();
        view! { <th scope="col"><code>{name.clone()}</code>" "<a href=page.with(&others) aria-label=format!("Remove the column {name}")>"×"</a></th> }
    };
    let newest = page.param("sort") == "newest";
    let body = view! {
        // For Enter in the box that copies the ticked messages.
        <button name="act" value="copy:ticked" class="unseen" tabindex="-1" aria-hidden="true"></button>
        <div class="scroll">
            <table>
                <thead>
                    <tr>
                        <th scope="col"><span class="unseen">"Ticked"</span><input type="checkbox" data-tick-all="" aria-label="Tick every message on this page"/></th>
                        <th scope="col"><a href=page.with(&[("sort", if newest { "" } else { "newest" }), ("page", ""), ("m", "")])>{if newest { "Sent ↓" } else { "Sent ↑" }}</a></th>
                        {columns.iter().take(8).map(column).collect_view()}
                        <th scope="col">
                            {format!("{}{}", words::messages(listing.matching), if listing.matching < listing.total { format!(" of {}", words::count(listing.total)) } else { String::new() })}
                            {(listing.duplicates > 0).then(|| view! { " · " <a href=narrowed(page, "-is:duplicate")>{format!("one of each ({})", words::plural(listing.duplicates, "duplicate"))}</a> })}
                        </th>
                    </tr>
                </thead>
                <tbody>{listing.lines.iter().enumerate().map(|(at, line)| row(page, line, key(at), Some(at) == position)).collect_view()}</tbody>
            </table>
        </div>
        <div class="footer">
            {actions(page, at, listing, "all")}
            {actions(page, at, listing, "ticked")}
            {ui::pager(page, PAGE_SIZE, listing.lines.len(), Some(listing.matching))}
        </div>
    };
    let selection = selection(page);
    let chosen = [("from", page.place().into()), ("q", &*selection)];
    let queue = [
        ("account", at.account.as_deref().unwrap_or_default()),
        ("name", &at.name),
    ];
    view! {
        <section class="panel list" aria-label="Messages">
            {page.form_on("preview", at, "", &chosen, body)}
            <form id=COPY_ALL_FORM method="post" action=page.link("/actions/preview", &[]) class="unseen">
                {hidden(&[queue, chosen].concat())}
            </form>
        </section>
    }
    .into_any()
}
