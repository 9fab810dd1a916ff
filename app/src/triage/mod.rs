//! The triage screen: causes, the messages that match, and one message. The whole view lives in the URL.

mod causes;
mod detail;
pub mod download;
mod list;
mod no_match;
pub mod query;
mod tree;

use std::time::Duration;

use engine::{Engine, QueuePage};
use leptos::prelude::*;
use model::{
    Address, Coverage, Detail, Doubt, ErrorKind, Histogram, ListQuery, Listing, Place, Role,
    ScanProgress, words,
};

use crate::{
    page::Page,
    queue::{job_button, scan},
    ui,
};

const PAGE_SIZE: usize = 50;
const EXPIRY_WARNING_SECONDS: i64 = 12 * 3600;

pub enum Messages {
    Unscanned,
    /// It would take a scan, which this reader may not start.
    Unscannable(model::Error),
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
fn selection(page: &Page) -> String {
    match page.param("cause") {
        "" => query::typed(page),
        cause => engine::search::narrowed(&query::typed(page), &Engine::cause_term(cause)),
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

fn custody_offer(page: &Page, at: &Address) -> Option<AnyView> {
    if !page.may(Role::Operator, at) {
        return None;
    }
    if page.engine().config.durable_data_dir {
        return Some(job_button(
            page,
            at,
            "take:all",
            &[],
            "Take custody of them all…",
        ));
    }
    let text =
        "Custody would keep them all. It needs `durable_data_dir = true` in the configuration.";
    Some(view! { <p>{ui::prose(text)}</p> }.into_any())
}

/// What the list cannot show, and custody where that is the answer.
fn caveats(page: &Page, at: &Address, queue: &QueuePage, listing: &Listing) -> Vec<AnyView> {
    let expires_soon = listing.coverage.is_some()
        && listing.total > 0
        && queue.view.expiry.is_some_and(|(at, _)| {
            let left = (at - engine::now()).num_seconds();
            left < EXPIRY_WARNING_SECONDS.min(queue.view.queue.retention / 2)
        });
    let notice = |tone, text: &str, offer: Option<AnyView>| {
        ui::notice(tone, view! { <p>{ui::prose(text)}</p>{offer} })
    };
    let mut notices = Vec::new();
    for doubt in &listing.doubts {
        match doubt {
            // The page says these elsewhere.
            Doubt::OldScan { .. } | Doubt::ReadingLogs | Doubt::Masked(_) | Doubt::Failed(_) => {}
            Doubt::Partial(coverage) if listing.total == 0 && coverage.seen > 0 => {}
            Doubt::Partial(coverage) => {
                let reason = coverage.reason.as_deref().unwrap_or_default();
                let text = format!(
                    "This is part of the queue: {reason}. Counts, causes and searches cover only these {}.",
                    words::count(listing.total)
                );
                let offer = coverage.limit.and_then(|_| custody_offer(page, at));
                notices.push(notice("warn", &text, offer));
            }
            Doubt::Changed { counted, scanned } if counted > scanned => {
                // In an incident a few more arrive all the time. An empty list says so itself.
                if (counted - scanned) * 20 > *scanned {
                    notices.push(notice("", &doubt.to_string(), None));
                }
            }
            _ => notices.push(notice("warn", &doubt.to_string(), None)),
        }
    }
    if expires_soon {
        let text = "Messages here expire soon. In custody they never do.";
        notices.push(notice("warn", text, custody_offer(page, at)));
    }
    notices
}

impl Messages {
    async fn unscanned(page: &Page, at: &Address) -> Self {
        match page.engine().hazard(&page.actor, at).await {
            Ok(_) => Self::Unscanned,
            Err(error) => Self::Unscannable(error),
        }
    }

    pub async fn load(page: &Page, at: &Address, queue: &QueuePage) -> model::Result<Self> {
        let (engine, place) = (page.engine(), page.place());
        match queue.scan.clone().filter(|scan| {
            place == Place::Queue && scan.result.is_none() && !(scan.in_background && queue.scanned)
        }) {
            Some(scan) => return Ok(Self::Scanning(scan)),
            None if !page.param("rescan").is_empty() => return Ok(Self::unscanned(page, at).await),
            None => {}
        }
        let some =
            |name| Some(page.param(name).trim().to_owned()).filter(|value| !value.is_empty());
        let query = ListQuery {
            search: query::typed(page),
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
            Ok(None) => return Ok(Self::unscanned(page, at).await),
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
            Self::Unscannable(error) => {
                return ui::empty("This queue cannot be scanned", error.to_string());
            }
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
                    (0, Place::Queue) if !listing.doubts.is_empty() => ui::empty("Nothing is left of what this scan saw", "Scan again for the rest."),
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
                let notices = caveats(page, at, queue, &listing);
                (Some(toolbar), notices, body)
            }
        };
        view! {
            <div class="toolbar">{ui::filter(page, "Search the messages", "Search: acme  $.customer.id=42  attr.tenant=acme  age<6h")}{toolbar}</div>
            <div class="notices">{failed}{notices}{query::zone_hint(page)}</div>
            {body}
        }
        .into_any()
    }
}
