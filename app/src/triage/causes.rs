//! The left column: causes, or a breakdown by something else.

use leptos::prelude::*;
use model::{Address, Cause, Evidence, Listing, Meanwhile, Note, Role, Share, words};

use super::narrowed;
use crate::{
    action::{self, AppError, hidden},
    page::{Page, address},
    ui,
};

const MOST_CAUSES: usize = 30;

#[server(prefix = "/actions", endpoint = "note")]
async fn save_note(
    account: String,
    name: String,
    back: String,
    cause: String,
    text: String,
    owner: String,
    revision: Option<u32>,
) -> Result<String, AppError> {
    let page = action::page()?;
    page.engine()
        .set_note(
            &page.actor,
            &address(&account, &name),
            &cause,
            Note {
                text,
                owner,
                revision,
                ..Note::default()
            },
        )
        .await?;
    Ok(page.safe_return(&back))
}

pub fn evidence(evidence: Evidence) -> Option<AnyView> {
    let tone = ["info", "info", "warn", ""][evidence as usize];
    (evidence != Evidence::None).then(|| {
        view! { <span class=format!("tag {tone}") title=evidence.meaning()>{if evidence == Evidence::Likely { "a guess".into() } else { evidence.to_string() }}</span> }.into_any()
    })
}

/// Errors that were logged while unexplained messages were being tried.
#[component]
pub fn LoggedMeanwhile(errors: Vec<Meanwhile>) -> impl IntoView {
    let row = |error: Meanwhile| view! { <span><b>{words::count(error.count)}</b><span>{error.title}</span></span> };
    (!errors.is_empty()).then(|| {
        view! {
            <span class="meanwhile">
                <span class="quiet">"Logged meanwhile"</span>
                {errors.into_iter().map(row).collect_view()}
            </span>
        }
    })
}

fn opened(page: &Page, at: &Address, cause: &Cause) -> AnyView {
    let note = cause.note.clone().unwrap_or_default();
    let revision = note.revision.unwrap_or(0).to_string();
    let fields = view! {
        {ui::textarea("text".into(), "Note", 2, &note.text)}
        <div class="row"><input name="owner" value=note.owner placeholder="Owner" aria-label="Owner"/><button>"Save"</button></div>
    };
    let part = |count: u64, term: &str, what: &str| {
        (count > 0)
            .then(|| view! { <p><a href=narrowed(page, term)>{format!("{} {what}", words::count(count))}</a></p> })
    };
    view! {
        <div class="opened">
            <p class="quiet">"Sent from " {ui::time(cause.first_seen)} " to " {ui::time(cause.last_seen)}<br/><code>{format!("cause:{}", cause.id)}</code></p>
            {part(cause.guessed, "evidence:likely", "are here by a guess")}
            {part(cause.bystanders, "is:bystander", "only shared a batch with the culprit")}
            {page.may(Role::Operator, at).then(|| view! {
                <details class="summary">
                    <summary>{if cause.note.is_some() { "Change the note" } else { "Leave a note for the next person" }}</summary>
                    {page.form_on("note", at, "stack", &[("cause", &cause.id), ("revision", &revision)], fields)}
                </details>
            })}
        </div>
    }
    .into_any()
}

fn cause(page: &Page, at: &Address, cause: &Cause) -> AnyView {
    let is_open = page.param("cause") == cause.id;
    let link = page.with(&[
        ("cause", if is_open { "" } else { &cause.id }),
        ("m", if is_open { "" } else { &cause.example }),
        ("page", ""),
    ]);
    let note = cause.note.as_ref().map(|note| {
        [&*note.text, &note.owner]
            .into_iter()
            .filter(|part| !part.is_empty())
            .collect::<Vec<_>>()
            .join(" — ")
    });
    view! {
        <li id=ui::key("cause", &cause.id) class=is_open.then_some("open")>
            <a href=link aria-current=is_open.then_some("true")>
                <b>{words::count(cause.count)}</b>
                <span class="title">{cause.title.clone()}</span>
                <span class="meta">
                    {evidence(cause.evidence)}
                    {(cause.guessed > 0 && cause.evidence != Evidence::Likely).then(|| ui::tag("warn", format!("{} guessed", words::count(cause.guessed))))}
                    {cause.new.then(|| ui::tag("bad", "new"))}
                    {ui::chart::bars(&cause.trend)}
                </span>
                <LoggedMeanwhile errors=cause.meanwhile.clone()/>
                {note.map(|note| view! { <span class="note">{note}</span> })}
            </a>
            {is_open.then(|| opened(page, at, cause))}
        </li>
    }
    .into_any()
}

fn share(page: &Page, share: &Share, of: u64) -> AnyView {
    view! {
        <li>
            <a href=narrowed(page, &share.term)>
                <b>{words::count(share.count)}</b>
                <span class="title">{share.label.clone()}</span>
                <span class="meta"><progress max=of value=share.count aria-hidden="true"></progress>{words::percent(share.count as f64 / of.max(1) as f64)}</span>
            </a>
        </li>
    }
    .into_any()
}

pub fn view(page: &Page, at: &Address, listing: &Listing, summary: String) -> AnyView {
    let by = page.param("by");
    let kind = if listing.has_tasks {
        ("Task", "task")
    } else {
        ("Shape", "shape")
    };
    let groupings = [
        ("Causes", ""),
        ("Source", "source"),
        ("Group", "group"),
        kind,
    ];
    let tabs = groupings.map(|(label, key)| (label.into(), page.with(&[("by", key)]), by == key));
    let is_field = groupings.iter().all(|(_, key)| *key != by);
    let rows: Vec<AnyView> = match by {
        "" if listing.explaining => Vec::new(),
        "" => listing
            .causes
            .iter()
            .take(MOST_CAUSES)
            .map(|each| cause(page, at, each))
            .collect(),
        _ => listing
            .breakdown
            .iter()
            .map(|each| share(page, each, listing.matching))
            .collect(),
    };
    view! {
        <section class="causes" aria-label="Causes">
            {ui::tabs("segments", "Group by", tabs.into())}
            {is_field.then(|| view! { <p class="quiet">"The commonest values of " <code>{by.to_owned()}</code></p> })}
            {(by.is_empty() && listing.explaining).then(|| ui::loading("Reading the consumer's logs…"))}
            <ul>{rows}</ul>
            {(by.is_empty() && listing.causes.len() > MOST_CAUSES).then(|| view! { <p class="quiet">{format!("And {} smaller ones.", listing.causes.len() - MOST_CAUSES)}</p> })}
            {listing.gaps.iter().map(|gap| ui::notice("", view! { <p>{ui::prose(gap)}</p> })).collect_view()}
            <form class="row">
                {hidden(&page.params_without(&["by"]))}
                <input name="by" placeholder="Break down by $.path" aria-label="Break down by a path or an attribute" spellcheck="false"/>
            </form>
            <details class="summary"><summary>"Summary for the incident channel"</summary><pre>{summary.clone()}</pre></details>
            {ui::copy("Copy summary", summary)}
        </section>
    }
    .into_any()
}
