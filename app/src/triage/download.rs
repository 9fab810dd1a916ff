//! A whole body, and exports.

use std::time::Duration;

use axum::{
    body::Body,
    extract::Path,
    http::header::{CONTENT_DISPOSITION, CONTENT_TYPE},
    response::IntoResponse,
};
use engine::Format;
use futures::{StreamExt, stream};
use model::{Role, Selection};

use crate::page::{Page, Reply};

pub async fn body(page: Page, Path(name): Path<String>) -> Reply {
    Ok(page
        .engine()
        .message(
            &page.actor,
            &page.address(&name),
            page.place(),
            page.param("m"),
            Duration::ZERO,
        )
        .await?
        .message
        .body
        .into_response())
}

pub async fn export(page: Page, Path(name): Path<String>) -> Reply {
    let (place, format) = (
        page.parsed("from").unwrap_or_default(),
        page.parsed::<Format>("format").unwrap_or_default(),
    );
    let at = page
        .engine()
        .locate(&page.actor, Role::Reader, &page.address(&name), place)
        .await?;
    let selection = match (page.all("ids[]"), page.param("q")) {
        (ids, _) if !ids.is_empty() => Selection::Ids(ids),
        (_, "") if page.param("where").is_empty() => Selection::All,
        (_, "") => Selection::Where(page.param("where").into()),
        (_, query) => Selection::Where(query.into()),
    };
    let matches = page
        .engine()
        .export(&page.actor, &at, place, &selection)
        .await?;
    let partial = if matches.is_complete() {
        ""
    } else {
        "-partial"
    };
    let mut batches = matches.batches;
    let records = stream::poll_fn(move |context| batches.poll_recv(context)).map(move |batch| {
        batch.map(|batch| {
            batch
                .iter()
                .map(|message| format.record(message))
                .collect::<Vec<_>>()
                .concat()
        })
    });

    let headers = [
        (
            CONTENT_TYPE,
            if format == Format::Csv {
                "text/csv; charset=utf-8"
            } else {
                "application/jsonl"
            }
            .to_owned(),
        ),
        (
            CONTENT_DISPOSITION,
            format!(
                "attachment; filename=\"{}{partial}.{format}\"",
                at.name.replace(
                    |c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c),
                    "_"
                )
            ),
        ),
    ];
    Ok((
        headers,
        Body::from_stream(stream::iter([Ok(format.header())]).chain(records)),
    )
        .into_response())
}
