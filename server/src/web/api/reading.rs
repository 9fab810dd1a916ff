//! Queues, messages, causes, logs and findings.

use app::{Failure, Page};
use axum::{
    Json,
    extract::{Path, Query},
    response::Response,
};
use engine::{Engine, PATIENT, ScanOptions};
use model::{
    AuditEntry, Cause, Coverage, Doubt, ErrorKind, Explained, Finding, Found, HitsWanted,
    Invocation, ListQuery, LogQuery, Message, Note, Panel, Place, QueueSummary, Selection,
    Unsearched,
};
use serde::Deserialize;
use utoipa::IntoParams;

use super::{Account, Answer, Object, Paged, Paging};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Search {
    /// A query, as in the search box.
    #[serde(rename = "where")]
    query: Option<String>,
    from: Option<Place>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Scan {
    /// Confirms receiving from a queue that may have a consumer, which takes the operator role.
    live: Option<bool>,
    /// Stop after about this many.
    #[param(maximum = 1000000000)]
    sample: Option<u32>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Words {
    /// Text to look for.
    q: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Since {
    /// In seconds.
    #[param(minimum = 1, maximum = 2592000, default = 3600)]
    since: Option<u32>,
}

/// Whether every account's queues are listed. That none are is an error.
fn has_every_queue(page: &Page) -> model::Result<bool> {
    let snapshots = page.engine().snapshots(&page.actor);
    let problems: Vec<_> = snapshots
        .iter()
        .filter_map(|snapshot| snapshot.problems.get(&Panel::Queues))
        .collect();
    match problems.first() {
        Some(&error) if problems.len() == snapshots.len() => Err(error.clone()),
        _ => Ok(problems.is_empty()
            && snapshots
                .iter()
                .all(|snapshot| snapshot.listed_at.is_some())),
    }
}

/// List the queues, DLQs first
#[utoipa::path(get, path = "/queues", params(Paging), responses((status = 200, body = Paged<QueueSummary>)))]
pub async fn queues(page: Page, Query(paging): Query<Paging>) -> Answer<Paged<QueueSummary>> {
    let complete = has_every_queue(&page)?;
    // By name, since an order that follows the counts would shift between pages.
    let mut queues = page.engine().queues(&page.actor).await?;
    queues.sort_by(|a, b| (!a.is_dlq, &a.name, &a.account).cmp(&(!b.is_dlq, &b.name, &b.account)));
    paging.page_of(queues, complete)
}

/// Scan a queue, and answer when that is done
#[utoipa::path(post, path = "/queues/{queue}/scans", params(("queue" = String, Path), Account, Scan), responses((status = 200, body = Coverage)))]
pub async fn scan(
    page: Page,
    Path(queue): Path<String>,
    Query(account): Query<Account>,
    Query(scan): Query<Scan>,
) -> Answer<Coverage> {
    let options = ScanOptions {
        live: scan.live.unwrap_or(false),
        sample: scan.sample.map(u64::from),
    };
    Ok(Json(
        Engine::scanned(
            page.engine()
                .scan(&page.actor, &account.address(queue), options)
                .await?,
        )
        .await?,
    ))
}

/// List messages from the latest scan, custody or the archive
#[utoipa::path(get, path = "/queues/{queue}/messages", params(("queue" = String, Path), Account, Search, Paging), responses((status = 200, body = Paged<Message>)))]
pub async fn messages(
    page: Page,
    Path(queue): Path<String>,
    Query(account): Query<Account>,
    Query(search): Query<Search>,
    Query(paging): Query<Paging>,
) -> Answer<Paged<Message>> {
    let selection = search.query.map_or(Selection::All, Selection::Where);
    let engine = page.engine();
    let queue = account.address(queue);
    let place = search.from.unwrap_or_default();
    let mut matches = engine
        .messages(&page.actor, &queue, place, &selection, paging.rows()?)
        .await?;
    let mut items = Vec::new();
    while let Some(batch) = matches.batches.recv().await {
        items.extend(batch?);
    }
    let doubts = engine
        .doubts(&page.actor, &queue, place, &selection)
        .await?;
    let mut answer = paging.page(items, doubts.is_empty())?;
    answer.unknown = doubts.iter().map(Doubt::explained).collect();
    answer.unreadable = matches.unreadable.map(|unreadable| unreadable.count);
    Ok(answer)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Where {
    from: Option<Place>,
}

/// Show one message, with why it failed and the log lines of each try
#[utoipa::path(get, path = "/queues/{queue}/messages/{message}", params(("queue" = String, Path), ("message" = String, Path), Account, Where), responses((status = 200, body = Explained)))]
pub async fn message(
    page: Page,
    Path((queue, id)): Path<(String, String)>,
    Query(account): Query<Account>,
    Query(place): Query<Where>,
) -> Answer<Explained> {
    let (queue, place) = (account.address(queue), place.from.unwrap_or_default());
    Ok(Json(
        page.engine()
            .message(&page.actor, &queue, place, &id, PATIENT)
            .await?
            .into(),
    ))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Wanted {
    /// A query, as in the search box.
    #[serde(rename = "where")]
    query: String,
}

/// Search every scanned DLQ, custody and the archive
#[utoipa::path(get, path = "/matches", params(Wanted, Paging), responses((status = 200, body = Paged<Found>)))]
pub async fn matches(
    page: Page,
    Query(wanted): Query<Wanted>,
    Query(paging): Query<Paging>,
) -> Answer<Paged<Found>> {
    has_every_queue(&page)?;
    let excerpt = HitsWanted::Rows(paging.rows()?);
    let search = page
        .engine()
        .search_everywhere(&page.actor, &wanted.query, excerpt, PATIENT)
        .await?;
    let mut answer = paging.page(search.found().collect(), search.is_complete())?;
    answer.unknown = search
        .unsearched
        .iter()
        .map(Unsearched::explained)
        .collect();
    Ok(answer)
}

#[derive(Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Jsonl,
    Csv,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Export {
    #[param(inline)]
    #[serde(rename = "format")]
    _format: Option<Format>,
}

/// Stream every match as a file
#[utoipa::path(get, path = "/queues/{queue}/export", params(("queue" = String, Path), Account, Search, Export), responses((status = 200, content(("application/jsonl"), ("text/csv")))))]
pub async fn export(
    page: Page,
    queue: Path<String>,
    _: Query<Search>,
    _: Query<Export>,
) -> Result<Response, Failure> {
    app::export(page, queue).await
}

/// Group messages by why they failed
#[utoipa::path(get, path = "/queues/{queue}/causes", params(("queue" = String, Path), Account, Search, Paging), responses((status = 200, body = Paged<Cause>)))]
pub async fn causes(
    page: Page,
    Path(queue): Path<String>,
    Query(account): Query<Account>,
    Query(search): Query<Search>,
    Query(paging): Query<Paging>,
) -> Answer<Paged<Cause>> {
    let (queue, query) = (
        account.address(queue),
        ListQuery {
            search: search.query.unwrap_or_default(),
            ..ListQuery::default()
        },
    );
    let listing = page
        .engine()
        .listing(
            &page.actor,
            &queue,
            search.from.unwrap_or_default(),
            query,
            PATIENT,
        )
        .await?
        .ok_or_else(|| Engine::unscanned(&queue.name))?;
    let mut answer = paging.page_of(listing.causes, listing.doubts.is_empty())?;
    answer.unknown = listing.doubts.iter().map(Doubt::explained).collect();
    Ok(answer)
}

/// Leave a note on a cause
#[utoipa::path(put, path = "/queues/{queue}/causes/{cause}/note", params(("queue" = String, Path), ("cause" = String, Path, pattern = "^[0-9a-f]{8}$"), Account), request_body = Note, responses((status = 200, body = Note)))]
pub async fn note(
    page: Page,
    Path((queue, cause)): Path<(String, String)>,
    Query(account): Query<Account>,
    Json(Object(note)): Json<Object<Note>>,
) -> Answer<Note> {
    let saved = page
        .engine()
        .set_note(&page.actor, &account.address(queue), &cause, note)
        .await?;
    Ok(Json(saved))
}

/// List a function's invocations, newest first
#[utoipa::path(get, path = "/functions/{function}/invocations", params(("function" = String, Path), Account, Since, Words, Paging), responses((status = 200, body = Paged<Invocation>)))]
pub async fn invocations(
    page: Page,
    Path(function): Path<String>,
    Query(account): Query<Account>,
    Query(since): Query<Since>,
    Query(words): Query<Words>,
    Query(paging): Query<Paging>,
) -> Answer<Paged<Invocation>> {
    if paging.rows()?.end > 5001 {
        return Err(ErrorKind::Invalid
            .error(
                "Only the newest 5,000 invocations can be paged through.",
                "Narrow them with `since` or `q`.",
            )
            .into());
    }
    let query = LogQuery {
        since: since.since.unwrap_or(3600).into(),
        text: words.q.unwrap_or_default(),
        limit: paging.rows()?.end,
        ..LogQuery::default()
    };
    let report = page
        .engine()
        .log_report(&page.actor, &account.address(function), query, PATIENT)
        .await?;
    paging.page_of(
        report
            .iter()
            .flat_map(|report| &report.invocations)
            .map(|invocation| (**invocation).clone()),
        report
            .as_ref()
            .is_some_and(|report| report.cut_short_at.is_none()),
    )
}

/// List what the configuration checks found
#[utoipa::path(get, path = "/findings", params(Paging), responses((status = 200, body = Paged<Finding>)))]
pub async fn findings(page: Page, Query(paging): Query<Paging>) -> Answer<Paged<Finding>> {
    let findings = page.engine().findings(&page.actor, PATIENT).await?;
    let complete = findings.is_some();
    paging.page_of(findings.into_iter().flatten(), complete)
}

/// List the audit trail, newest first
#[utoipa::path(get, path = "/audit", params(Words, Paging), responses((status = 200, body = Paged<AuditEntry>)))]
pub async fn audit(
    page: Page,
    Query(words): Query<Words>,
    Query(paging): Query<Paging>,
) -> Answer<Paged<AuditEntry>> {
    let rows = paging.rows()?;
    paging.page(
        page.engine()
            .audit_trail(
                &page.actor,
                &words.q.unwrap_or_default(),
                rows.start,
                rows.len(),
            )
            .await?,
        true,
    )
}
