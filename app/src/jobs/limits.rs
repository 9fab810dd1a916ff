//! The server function that changes a running job's backlog limit.

use leptos::prelude::*;

use crate::action::{self, AppError, optional};

#[server(prefix = "/actions", endpoint = "backlog")]
async fn set_max_backlog(
    job: String,
    #[server(default)] limit: String,
) -> Result<String, AppError> {
    let page = action::page()?;
    let limit = optional(&limit, "a number of messages")?;
    let engine = page.engine();
    let job = engine
        .set_max_backlog(&page.actor, job.parse()?, limit)
        .await?;
    Ok(page.job_link(job.id))
}
