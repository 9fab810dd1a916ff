//! Importing a file. It is a plain upload and not a server function, so that it can be streamed to disk.

use std::{
    fs::File,
    io::{Seek, Write},
};

use axum::{
    body::Bytes,
    extract::{Multipart, Path, multipart::MultipartRejection},
    response::{IntoResponse, Redirect},
};
use futures::{Stream, StreamExt};
use leptos::prelude::*;
use model::{Address, ErrorKind, Kind, Request, Role};

use crate::{
    action::{invalid, optional},
    page::{Page, Reply},
};

pub fn form(page: &Page, at: &Address) -> AnyView {
    view! {
        <form class="panel stack" method="post" enctype="multipart/form-data" action=page.queue_link(at, "/import", &[])>
            <h2>{format!("Import a file into {}", at.name)}</h2>
            <p class="quiet">"Nixie's own export, aws sqs receive-message output, a Lambda SQS event, a JSON array, or a CSV with a body column. Up to 2 GiB."</p>
            <label>"File" <input type="file" name="file" required/></label>
            {at.name.ends_with(".fifo").then(|| view! { <label>"Group, for records that have none" <input name="group"/></label> })}
            <div><button>"Preview the import"</button></div>
        </form>
    }
    .into_any()
}

/// Writes an upload to a nameless file in the data directory, which is private.
pub async fn spool<E: std::fmt::Display>(
    page: &Page,
    chunks: impl Stream<Item = Result<Bytes, E>>,
) -> model::Result<File> {
    let unwritable = |error| {
        ErrorKind::Store.error(
            format!("Could not keep the upload: {error}."),
            "Free some space in the data directory.",
        )
    };
    let (mut chunks, mut file, mut length) = (
        std::pin::pin!(chunks),
        tempfile::tempfile_in(page.engine().data_dir()).map_err(unwritable)?,
        0,
    );
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|error| invalid(format!("The upload failed: {error}.")))?;
        length += chunk.len() as u64;
        engine::check_file_size(length)?;
        file.write_all(&chunk).map_err(unwritable)?;
    }
    file.rewind().map(|()| file).map_err(unwritable)
}

pub async fn upload(
    page: Page,
    Path(name): Path<String>,
    form: Result<Multipart, MultipartRejection>,
) -> Reply {
    let at = page
        .engine()
        .locate(
            &page.actor,
            Role::Operator,
            &page.address(&name),
            model::Place::Queue,
        )
        .await?;
    let (mut form, mut request, mut file) = (
        form.map_err(|error| invalid(error.body_text()))?,
        Request::new(Kind::Import, &at),
        None,
    );
    while let Some(mut field) = form
        .next_field()
        .await
        .map_err(|error| invalid(error.body_text()))?
    {
        match field.name() {
            Some("file") => file = Some(spool(&page, field).await?),
            _ => {
                request.group = optional(
                    &String::from_utf8_lossy(
                        &field.chunk().await.ok().flatten().unwrap_or_default(),
                    ),
                    "a group",
                )?
            }
        }
    }
    let job = page
        .engine()
        .preview_import(
            &page.actor,
            request,
            file.ok_or_else(|| invalid("No file was chosen."))?,
        )
        .await?;
    Ok(Redirect::to(&page.job_link(job.id)).into_response())
}
