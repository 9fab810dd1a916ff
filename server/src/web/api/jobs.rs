//! Creating and steering jobs.

use std::collections::BTreeMap;

use app::Page;
use axum::{
    Json,
    body::{Body, Bytes},
    extract::{Path, Query},
    http::HeaderMap,
};
use futures::TryStreamExt;
use model::{
    Attribute, Confirmation, ErrorKind, Item, Job, Kind, Message, MoveTask, Rate, Request, Role,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};
use utoipa::{IntoParams, ToSchema};

use super::{Account, Answer, Object, Paged, Paging};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Start {
    /// Start the job at once. Otherwise it is a preview, to confirm later.
    confirm: Option<bool>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewMessage {
    body: String,
    #[serde(default)]
    attributes: BTreeMap<String, Attribute>,
    group: Option<String>,
    deduplication_id: Option<String>,
    trace_header: Option<String>,
}

impl From<NewMessage> for Message {
    fn from(
        NewMessage {
            body,
            attributes,
            group,
            deduplication_id,
            trace_header,
        }: NewMessage,
    ) -> Self {
        Self {
            body,
            attributes,
            group,
            deduplication_id,
            trace_header,
            ..Self::default()
        }
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Batch {
    #[schema(value_type = Vec<NewMessage>)]
    messages: Vec<Object<NewMessage>>,
    /// In seconds.
    delay: Option<i32>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewBacklog {
    /// Null lifts the limit.
    #[schema(required, format = Int64, maximum = 4294967295u32)]
    #[serde(deserialize_with = "Option::deserialize")]
    max_backlog: Option<u32>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewRate {
    /// Messages a second, or `max`.
    #[schema(value_type = String, pattern = "^([1-9][0-9]{0,8}|max)$")]
    rate: Rate,
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Resumption {
    #[schema(format = Int64, maximum = 4294967295u32)]
    max_backlog: Option<u32>,
    /// Send the rest although the sample could not be sent.
    #[serde(default)]
    skip_sample: bool,
    /// Messages a second, or `max`.
    #[schema(value_type = Option<String>, pattern = "^([1-9][0-9]{0,8}|max)$")]
    rate: Option<Rate>,
    reason: Option<String>,
}

/// Going by the Content-Type would take a body that lacks one for no body, and drop its choices.
fn optional<T: DeserializeOwned + Default>(body: &[u8]) -> model::Result<T> {
    if body.is_empty() {
        return Ok(T::default());
    }
    let Json(Object(choices)) = Json::from_bytes(body).map_err(|refusal| {
        ErrorKind::Invalid.error(refusal.body_text(), "See /api/v1/openapi.json.")
    })?;
    Ok(choices)
}

/// With an `Idempotency-Key`, the same `identity` gives the same job however often it is sent.
async fn create_once(
    page: &Page,
    headers: &HeaderMap,
    start: Start,
    identity: impl Serialize,
    make: impl Future<Output = model::Result<Job>>,
) -> Answer<Job> {
    let job = match headers.get("idempotency-key").filter(|key| !key.is_empty()) {
        Some(key) => {
            page.engine()
                .once(
                    &page.actor,
                    &String::from_utf8_lossy(key.as_bytes()),
                    &serde_json::to_string(&identity).unwrap_or_default(),
                    make,
                )
                .await?
        }
        None => make.await?,
    };
    Ok(Json(if start.confirm == Some(true) {
        page.engine()
            .confirm(&page.actor, job.id, Confirmation::default())
            .await?
    } else {
        job
    }))
}

/// Preview a redrive, a delete or another change
#[utoipa::path(post, path = "/jobs", params(Start, ("Idempotency-Key" = Option<String>, Header)), request_body = Request, responses((status = 200, body = Job)))]
pub async fn create(
    page: Page,
    headers: HeaderMap,
    Query(start): Query<Start>,
    Json(Object(request)): Json<Object<Request>>,
) -> Answer<Job> {
    create_once(
        &page,
        &headers,
        start,
        &request,
        page.engine().preview(&page.actor, request.clone()),
    )
    .await
}

/// Preview sending new messages
#[utoipa::path(post, path = "/queues/{queue}/messages", params(("queue" = String, Path), Account, Start, ("Idempotency-Key" = Option<String>, Header)),
    request_body = Batch, responses((status = 200, body = Job)))]
pub async fn send(
    page: Page,
    headers: HeaderMap,
    Path(queue): Path<String>,
    Query(account): Query<Account>,
    Query(start): Query<Start>,
    Json(Object(batch)): Json<Object<Batch>>,
) -> Answer<Job> {
    let request = Request {
        delay: batch.delay,
        ..Request::new(Kind::Send, &account.address(queue))
    };
    create_once(
        &page,
        &headers,
        start,
        (&request, &batch),
        page.engine().preview_send(
            &page.actor,
            request.clone(),
            batch
                .messages
                .iter()
                .map(|new| new.0.clone().into())
                .collect(),
        ),
    )
    .await
}

/// Preview importing the file that is the request's body
#[utoipa::path(post, path = "/queues/{queue}/imports", params(("queue" = String, Path), Account, Start, ("Idempotency-Key" = Option<String>, Header)),
    request_body(content = String, content_type = "text/plain"), responses((status = 200, body = Job)))]
pub async fn import(
    page: Page,
    headers: HeaderMap,
    Path(queue): Path<String>,
    Query(account): Query<Account>,
    Query(start): Query<Start>,
    body: Body,
) -> Answer<Job> {
    let request = Request::new(
        Kind::Import,
        &page
            .engine()
            .locate(
                &page.actor,
                Role::Operator,
                &account.address(queue),
                model::Place::Queue,
            )
            .await?,
    );
    let mut content = Sha256::new();
    let file = app::spool(
        &page,
        body.into_data_stream()
            .inspect_ok(|chunk| content.update(chunk)),
    )
    .await?;
    create_once(
        &page,
        &headers,
        start,
        (&request, content.finalize().to_vec()),
        page.engine()
            .preview_import(&page.actor, request.clone(), file),
    )
    .await
}

/// List confirmed jobs, newest first
#[utoipa::path(get, path = "/jobs", params(Paging), responses((status = 200, body = Paged<Job>)))]
pub async fn list(page: Page, Query(paging): Query<Paging>) -> Answer<Paged<Job>> {
    let rows = paging.rows()?;
    paging.page(
        page.engine()
            .jobs(&page.actor, rows.start, rows.len())
            .await?,
        true,
    )
}

/// Show a job or a preview
#[utoipa::path(get, path = "/jobs/{job}", params(("job" = String, Path)), responses((status = 200, body = Job)))]
pub async fn one(page: Page, Path(job): Path<String>) -> Answer<Job> {
    Ok(Json(page.engine().job(&page.actor, job.parse()?).await?))
}

/// List each message's result
#[utoipa::path(get, path = "/jobs/{job}/items", params(("job" = String, Path), Paging), responses((status = 200, body = Paged<Item>)))]
pub async fn items(
    page: Page,
    Path(job): Path<String>,
    Query(paging): Query<Paging>,
) -> Answer<Paged<Item>> {
    let rows = paging.rows()?;
    paging.page(
        page.engine()
            .job_items(&page.actor, job.parse()?, false, rows.start, rows.len())
            .await?,
        true,
    )
}

/// Start a previewed job; if the same change is under way, the answer is that other job
#[utoipa::path(post, path = "/jobs/{job}/confirm", params(("job" = String, Path)), request_body = Option<Confirmation>, responses((status = 200, body = Job)))]
pub async fn confirm(page: Page, Path(job): Path<String>, body: Bytes) -> Answer<Job> {
    Ok(Json(
        page.engine()
            .confirm(&page.actor, job.parse()?, optional(&body)?)
            .await?,
    ))
}

/// Go on with a job that stopped
#[utoipa::path(post, path = "/jobs/{job}/resume", params(("job" = String, Path)), request_body = Option<Resumption>, responses((status = 200, body = Job)))]
pub async fn resume(page: Page, Path(job): Path<String>, body: Bytes) -> Answer<Job> {
    let Resumption {
        rate,
        reason,
        max_backlog,
        skip_sample,
    } = optional(&body)?;
    Ok(Json(
        page.engine()
            .resume(
                &page.actor,
                job.parse()?,
                Confirmation {
                    rate,
                    reason,
                    max_backlog,
                    try_first: skip_sample.then_some(false),
                    ..Confirmation::default()
                },
            )
            .await?,
    ))
}

/// Stop a job
#[utoipa::path(post, path = "/jobs/{job}/cancel", params(("job" = String, Path)), responses((status = 200, body = Job)))]
pub async fn cancel(page: Page, Path(job): Path<String>) -> Answer<Job> {
    Ok(Json(page.engine().cancel(&page.actor, job.parse()?).await?))
}

/// Change a job's rate
#[utoipa::path(put, path = "/jobs/{job}/rate", params(("job" = String, Path)), request_body = NewRate, responses((status = 200, body = Job)))]
pub async fn rate(
    page: Page,
    Path(job): Path<String>,
    Json(Object(new)): Json<Object<NewRate>>,
) -> Answer<Job> {
    Ok(Json(
        page.engine()
            .set_rate(&page.actor, job.parse()?, new.rate)
            .await?,
    ))
}

/// Change the destination's backlog at which a job waits
#[utoipa::path(put, path = "/jobs/{job}/backlog", params(("job" = String, Path)), request_body = NewBacklog, responses((status = 200, body = Job)))]
pub async fn backlog(
    page: Page,
    Path(job): Path<String>,
    Json(Object(new)): Json<Object<NewBacklog>>,
) -> Answer<Job> {
    let engine = page.engine();
    let job = engine.set_max_backlog(&page.actor, job.parse()?, new.max_backlog);
    Ok(Json(job.await?))
}

/// List a queue's SQS move tasks, whoever started them, newest first
#[utoipa::path(get, path = "/queues/{queue}/move-tasks", params(("queue" = String, Path), Account, Paging), responses((status = 200, body = Paged<MoveTask>)))]
pub async fn move_tasks(
    page: Page,
    Path(queue): Path<String>,
    Query(account): Query<Account>,
    Query(paging): Query<Paging>,
) -> Answer<Paged<MoveTask>> {
    paging.page_of(
        page.engine()
            .move_tasks(&page.actor, &account.address(queue))
            .await?,
        true,
    )
}

#[derive(Serialize, ToSchema)]
pub struct Cancelled {
    /// False when none was running.
    cancelled: bool,
}

/// Cancel a queue's running SQS move task, whoever started it
#[utoipa::path(post, path = "/queues/{queue}/move-tasks/cancel", params(("queue" = String, Path), Account), responses((status = 200, body = Cancelled)))]
pub async fn cancel_move_task(
    page: Page,
    Path(queue): Path<String>,
    Query(account): Query<Account>,
) -> Answer<Cancelled> {
    Ok(Json(Cancelled {
        cancelled: page
            .engine()
            .cancel_move_task(&page.actor, &account.address(queue))
            .await?,
    }))
}
