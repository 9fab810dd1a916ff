//! The triage screen: causes, the messages that match, and one message. The whole view lives in the URL.

mod causes;
mod detail;
pub mod download;
mod list;
mod tree;

use std::time::Duration;

use engine::{Engine, QueuePage};
use leptos::prelude::*;
use model::{
    Address, Coverage, Detail, ErrorKind, Histogram, ListQuery, Listing, Place, Role, ScanProgress,
    words,
};

use crate::{
    page::Page,
    queue::{job_button, scan},
    ui,
};

const PAGE_SIZE: usize = 50;

pub enum Messages {
    Unscanned,
    Scanning(ScanProgress),
    /// The query has a mistake.
    Refused(model::Error),
    Listed(Box<Listing>, Option<Box<model::Result<Detail>>>),
}

/// This page, with one more term in its search.
fn narrowed(page: &Page, term: &str) -> String {
    page.with(&[
        ("q", &engine::search::narrowed(page.param("q"), term)),
        ("page", ""),
        ("m", ""),
    ])
}

/// The search and the chosen cause together: what "all matching" means.
fn query(page: &Page) -> String {
    match page.param("cause") {
        "" => page.param("q").trim().into(),
        cause => engine::search::narrowed(page.param("q"), &Engine::cause_term(cause)),
    }
}

fn histogram(page: &Page, histogram: &Histogram) -> AnyView {
    let edge =
        |at: usize| histogram.start + chrono::Duration::milliseconds(histogram.step_ms * at as i64);
    let term = |at: usize| edge(at).to_rfc3339_opts(chrono::SecondsFormat::Millis, true);
    let link = |(at, count): (usize, &u64)| {
        match count {
        0 => view! { <span></span> }.into_any(),
        _ => view! { <a href=narrowed(page, &format!("sent>={} sent<{}", term(at), term(at + 1))) title=words::messages(count) aria-label=words::messages(count) tabindex="-1"></a> }.into_any(),
    }
    };
    view! {
        <div class="histogram">
            {ui::time_with(edge(0), if histogram.step_ms > 600_000 { "d" } else { "" })}
            <div>{ui::chart::bars(&histogram.counts)}<div class="hover">{histogram.counts.iter().enumerate().map(link).collect_view()}</div></div>
            {ui::time_with(edge(histogram.counts.len()), if histogram.step_ms > 600_000 { "d" } else { "" })}
        </div>
    }
    .into_any()
}

fn coverage_bar(
    page: &Page,
    at: &Address,
    queue: &QueuePage,
    coverage: &Coverage,
    left: u64,
) -> AnyView {
    let again = match scan::is_simple(queue) {
        true => scan::form(
            page,
            at,
            false,
            view! { <button data-key="s">"Scan again"</button> },
        ),
        false => view! { <a class="button" href=page.with(&[("rescan", "1")])>"Scan again…"</a> }
            .into_any(),
    };
    let removed = (left < coverage.seen)
        .then(|| format!("; {} removed since", words::count(coverage.seen - left)));
    let text = format!(
        "{} of about {}, read {}{}",
        words::count(coverage.seen),
        words::count(coverage.expected),
        ui::ago(coverage.read_at),
        removed.unwrap_or_default()
    );
    view! { <div class="row coverage"><span class="quiet">{text}</span>{again}</div> }.into_any()
}

/// What the list cannot show, and custody where that is the answer.
fn caveats(page: &Page, at: &Address, queue: &QueuePage, listing: &Listing) -> Vec<AnyView> {
    let Some(coverage) = listing
        .coverage
        .as_ref()
        .filter(|coverage| listing.total > 0 || coverage.seen == 0 || coverage.complete)
    else {
        return Vec::new();
    };
    let custody = || {
        page.may(Role::Operator, at).then(|| match page.engine().config.durable_data_dir {
            true => job_button(page, at, "take:all", &[], "Take custody of them all…"),
            false => view! { <p>{ui::prose("Custody would keep them all. It needs `durable_data_dir = true` in the configuration.")}</p> }.into_any(),
        })
    };
    let (expiring, unseen) = (
        queue
            .view
            .verdict
            .as_ref()
            .is_some_and(|verdict| verdict.text.contains("expiring")),
        queue.view.queue.depth.total().saturating_sub(listing.total),
    );
    let within_hours = queue
        .view
        .expiry
        .is_some_and(|(at, _)| (at - engine::now()).num_hours() < 12);
    let caveat = match &coverage.reason {
        Some(reason) => {
            let text = format!(
                "This is part of the queue: {reason}. Counts, causes and searches cover only these {}.",
                words::count(listing.total)
            );
            ui::notice(
                "warn",
                view! { <p>{text}</p>{custody().filter(|_| reason.contains("FIFO") || reason.contains("120,000") || expiring)} },
            )
        }
        None if expiring && within_hours => ui::notice(
            "warn",
            view! { <p>"Messages here expire soon. In custody they never do."</p>{custody()} },
        ),
        None if unseen * 20 > listing.total => ui::notice(
            "",
            view! { <p>{format!("SQS now counts about {} more than this scan has. Its counts can trail by a minute.", words::count(unseen))}</p> },
        ),
        None => return Vec::new(),
    };
    vec![caveat]
}

impl Messages {
    pub async fn load(page: &Page, at: &Address, queue: &QueuePage) -> model::Result<Self> {
        let (engine, place) = (page.engine(), page.place());
        match queue.scan.clone().filter(|scan| {
            place == Place::Queue && scan.result.is_none() && !(scan.in_background && queue.scanned)
        }) {
            Some(scan) => return Ok(Self::Scanning(scan)),
            None if !page.param("rescan").is_empty() => return Ok(Self::Unscanned),
            None => {}
        }
        let some =
            |name| Some(page.param(name).trim().to_owned()).filter(|value| !value.is_empty());
        let query = ListQuery {
            search: page.param("q").into(),
            cause: some("cause"),
            columns: page.all("col"),
            breakdown: some("by"),
            newest_first: page.param("sort") == "newest",
            offset: page.offset(PAGE_SIZE),
            limit: PAGE_SIZE,
        };
        let listing = match engine
            .listing(&page.actor, at, place, query, Duration::ZERO)
            .await
        {
            Ok(Some(listing)) => listing,
            Ok(None) => return Ok(Self::Unscanned),
            Err(error) if matches!(error.kind, ErrorKind::Invalid | ErrorKind::TooLarge) => {
                return Ok(Self::Refused(error));
            }
            Err(error) => return Err(error),
        };
        let detail = match some("m").or_else(|| listing.lines.first().map(|line| line.id.clone())) {
            Some(id) => Some(Box::new(
                engine
                    .message(&page.actor, at, place, &id, Duration::ZERO)
                    .await,
            )),
            None => None,
        };
        Ok(Self::Listed(Box::new(listing), detail))
    }

    pub fn is_busy(&self) -> bool {
        matches!(self, Self::Scanning(_))
            || matches!(self, Self::Listed(listing, _) if listing.explaining)
    }

    pub fn view(self, page: &Page, at: &Address, queue: &QueuePage) -> AnyView {
        let failed = queue
            .scan
            .as_ref()
            .and_then(|scan| scan.result.as_ref()?.as_ref().err())
            .map(|error| ui::problem("The last scan failed.", error));
        let (toolbar, notices, body) = match self {
            Self::Scanning(scan) => return scan::progress(&scan),
            Self::Unscanned => {
                return view! { <div class="notices">{failed}</div>{scan::invitation(page, at, queue)} }.into_any();
            }
            Self::Refused(error) => (
                None,
                vec![ui::problem("", &error)],
                view! { <p><a href=page.queue_link(at, "", &[("in", page.place().into())])>"Clear the search"</a></p> }
                    .into_any(),
            ),
            Self::Listed(listing, detail) => {
                let toolbar = view! {
                    {(listing.matching > 1).then(|| histogram(page, &listing.histogram))}
                    {listing.coverage.as_ref().map(|coverage| coverage_bar(page, at, queue, coverage, listing.total))}
                };
                let body = match (listing.total, page.place()) {
                    (0, Place::Queue) if queue.view.in_custody > 0 => {
                        let custody = page.queue_link(at, "", &[("in", Place::Custody.into())]);
                        view! { <div class="state"><h2>"Nothing is left of what this scan saw"</h2><a class="button primary" href=custody>{format!("See the {} in custody", words::count(queue.view.in_custody))}</a></div> }.into_any()
                    }
                    (0, Place::Queue) if listing.coverage.as_ref().is_some_and(|coverage| !coverage.complete) => ui::empty("Nothing is left of what this scan saw", "Scan again for the rest."),
                    (0, Place::Queue) => ui::empty("No messages", "The scan found none, or Nixie has since removed them all. Removed messages are in the archive."),
                    (0, Place::Custody) => ui::empty("Nothing is in custody", "Custody keeps messages that are taken out of the DLQ into Nixie's store."),
                    (0, Place::Archive) => ui::empty("The archive is empty", "Each message that Nixie deletes or redrives is kept here, and can be restored."),
                    _ => view! {
                        <div class="triage">
                            {causes::view(page, at, &listing, Engine::incident_summary(&at.name, &listing))}
                            {list::view(page, at, &listing, detail.as_ref().and_then(|detail| detail.as_ref().as_ref().ok()).map_or("", |detail| &detail.message.id))}
                            <section id="message" class="panel detail" aria-label="The message">
                                {detail.map(|detail| match *detail {
                                    Ok(detail) => detail::view(page, at, queue, &detail, listing.explaining),
                                    Err(error) => ui::empty(error.message, error.remedy),
                                })}
                            </section>
                        </div>
                    }
                    .into_any(),
                };
                let mut notices = caveats(page, at, queue, &listing);
                notices.extend(listing.unreadable.as_ref().map(|unreadable| ui::notice("warn", view! { <p>{ui::prose(&unreadable.to_string())}</p> })));
                (Some(toolbar), notices, body)
            }
        };
        view! {
            <div class="toolbar">{ui::filter(page, "Search the messages", "Search: acme  $.customer.id=42  attr.tenant=acme  age<6h")}{toolbar}</div>
            <div class="notices">{failed}{notices}</div>
            {body}
        }
        .into_any()
    }
}
