//! The server functions that preview and steer jobs.

use leptos::prelude::*;
use model::{Confirmation, Edit, Kind, Request, Selection, TriggerChange};
use serde::{Deserialize, Serialize};

use crate::{
    action::{self, AppError, invalid, optional},
    page::address,
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Choice {
    /// An earlier preview to change, in place of a queue and a selection.
    job: String,
    account: String,
    name: String,
    from: String,
    /// A kind of job, then a colon and `all`, `ticked`, `edited` (ticked, with an edit) or a change to a trigger.
    act: String,
    q: String,
    ids: Vec<String>,
    to_all: String,
    to_ticked: String,
    group: String,
    function: String,
    path: String,
    value: String,
    remove: String,
    retype: String,
}

impl Choice {
    fn edit(&self, is_required: bool) -> model::Result<Option<Edit>> {
        let path = self.path.trim().to_owned();
        let value = self.value.clone();
        let removes = !self.remove.is_empty();
        if path.is_empty() {
            if is_required || removes || !value.is_empty() {
                return Err(invalid(
                    "The edit has no path. Say which value to change, such as $.total.tax.",
                ));
            }
            return Ok(None);
        }
        Ok(Some(if removes {
            Edit::Remove(path)
        } else if self.retype.is_empty() {
            Edit::Set { path, value }
        } else {
            Edit::SetJson { path, value }
        }))
    }

    fn apply(self, earlier: Option<Request>) -> model::Result<Request> {
        let (kind, scope) = self.act.split_once(':').unwrap_or((&self.act, ""));
        let kind: Kind = kind.parse().map_err(|_| invalid("No action was chosen."))?;
        let revises = earlier.is_some();
        let mut request = Request {
            kind,
            ..earlier.unwrap_or_else(|| Request {
                from: self.from.parse().unwrap_or_default(),
                ..Request::new(kind, &address(&self.account, &self.name))
            })
        };
        if kind.sends() {
            request.edits.extend(self.edit(scope == "edited")?);
        }
        match scope {
            "ticked" | "edited" => request.selection = Some(Selection::Ids(self.ids)),
            "all" => {
                request.selection = Some(if self.q.trim().is_empty() {
                    Selection::All
                } else {
                    Selection::Where(self.q)
                })
            }
            "pause" => request.trigger = Some(TriggerChange::Pause),
            "resume" => request.trigger = Some(TriggerChange::Resume),
            "cap" => request.trigger = Some(TriggerChange::Cap(optional(&self.value, "a number")?)),
            _ => {}
        }
        if kind == Kind::Copy || revises {
            request.to = optional(
                if scope == "ticked" {
                    &self.to_ticked
                } else {
                    &self.to_all
                },
                "a queue",
            )?;
        }
        // The preview states any hazard of reading the queue, and confirming it is the consent.
        Ok(Request {
            live: true,
            group: optional(&self.group, "a group")?,
            function: optional(&self.function, "a function")?,
            ..request
        })
    }
}

#[server(prefix = "/actions", endpoint = "preview")]
async fn preview(#[server(flatten)] choice: Choice) -> Result<String, AppError> {
    let page = action::page()?;
    let earlier = match choice.job.as_str() {
        "" => None,
        id => Some(page.engine().job(&page.actor, id.parse()?).await?.request),
    };
    Ok(page.job_link(
        page.engine()
            .preview(&page.actor, choice.apply(earlier)?)
            .await?
            .id,
    ))
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Consent {
    job: String,
    rate: String,
    reason: String,
    typed_name: String,
    try_first: String,
    auto_continue: String,
    max_backlog: String,
}

#[server(prefix = "/actions", endpoint = "confirm")]
async fn confirm(#[server(flatten)] form: Consent) -> Result<String, AppError> {
    let page = action::page()?;
    let confirmation = Confirmation {
        rate: optional(&form.rate, "a rate")?,
        max_backlog: optional(&form.max_backlog, "a number of messages")?,
        try_first: Some(!form.try_first.is_empty()),
        auto_continue: !form.auto_continue.is_empty(),
        reason: Some(form.reason),
        typed_name: Some(form.typed_name),
    };
    Ok(page.job_link(
        page.engine()
            .confirm(&page.actor, form.job.parse()?, confirmation)
            .await?
            .id,
    ))
}

#[server(prefix = "/actions", endpoint = "resume")]
async fn resume(job: String) -> Result<String, AppError> {
    let page = action::page()?;
    Ok(page.job_link(
        page.engine()
            .resume(&page.actor, job.parse()?, Confirmation::default())
            .await?
            .id,
    ))
}

#[server(prefix = "/actions", endpoint = "cancel")]
async fn cancel(job: String) -> Result<String, AppError> {
    let page = action::page()?;
    Ok(page.job_link(page.engine().cancel(&page.actor, job.parse()?).await?.id))
}

#[server(prefix = "/actions", endpoint = "rate")]
async fn set_rate(job: String, rate: String) -> Result<String, AppError> {
    let page = action::page()?;
    Ok(page.job_link(
        page.engine()
            .set_rate(
                &page.actor,
                job.parse()?,
                rate.parse().map_err(invalid::<String>)?,
            )
            .await?
            .id,
    ))
}
