//! A queue's page: its header and banners, over its messages or its details.

pub mod compose;
mod details;
pub mod import;
pub mod scan;

use std::collections::BTreeMap;

use axum::{
    extract::Path,
    response::{IntoResponse, Redirect},
};
use engine::{QueuePage, QueueView};
use leptos::prelude::*;
use model::{Address, Place, Role, Severity, Snapshot, Trigger, words};

use crate::{
    action::{self, AppError},
    page::{Page, Reply, address},
    shell::Refresh,
    triage, ui,
};

/// What feeds a queue and what reads it: `← orders → charge-order`.
pub fn flow(page: &Page, snapshot: &Snapshot, view: &QueueView) -> Option<AnyView> {
    let at = |name: &str| address(&snapshot.account.name, name);
    let step = |arrow: &'static str, name: &str, link: String| {
        view! { <span aria-hidden="true">{arrow}</span><a href=link>{name.to_owned()}</a> }
            .into_any()
    };
    let consumers = |queue: &str| {
        let links = snapshot.links(queue);
        let names = links
            .triggers
            .iter()
            .map(|trigger| trigger.function())
            .chain(links.worker_logs.iter().map(String::as_str));
        names
            .take(2)
            .map(|name| step("→", name, page.consumer_link(&at(name), &[])))
            .collect::<Vec<_>>()
    };
    let mut steps = Vec::new();
    for source in view.links.sources.iter().take(2) {
        steps.push(step("←", source, page.queue_link(&at(source), "", &[])));
        steps.extend(consumers(source));
    }
    let failing = view
        .links
        .failing_subscriptions
        .iter()
        .filter(|s| s.endpoint.contains(":function:"))
        .map(|s| words::target(&s.endpoint));
    steps.extend(
        view.links
            .failing_functions
            .iter()
            .map(String::as_str)
            .chain(failing)
            .take(2)
            .map(|name| step("←", name, page.consumer_link(&at(name), &[]))),
    );
    steps.extend(consumers(&view.queue.name));
    let more = view.links.sources.len().saturating_sub(2);
    (!steps.is_empty())
        .then(|| view! { <span class="flow">{steps}{(more > 0).then(|| format!("and {more} more"))}</span> }.into_any())
}

#[server(prefix = "/actions", endpoint = "acknowledge")]
async fn acknowledge(
    account: String,
    name: String,
    back: String,
    on: bool,
) -> Result<String, AppError> {
    let page = action::page()?;
    page.engine()
        .acknowledge(&page.actor, &address(&account, &name), on)
        .await?;
    Ok(page.safe_return(&back))
}

#[server(prefix = "/actions", endpoint = "cancel_move_task")]
async fn cancel_move_task(account: String, name: String, back: String) -> Result<String, AppError> {
    let page = action::page()?;
    page.engine()
        .cancel_move_task(&page.actor, &address(&account, &name))
        .await?;
    Ok(page.safe_return(&back))
}

/// A button that previews a job on the whole queue.
pub fn job_button(
    page: &Page,
    at: &Address,
    act: &str,
    fields: &[(&str, &str)],
    label: &'static str,
) -> AnyView {
    page.form_on(
        "preview",
        at,
        "",
        &[&[("act", act)], fields].concat(),
        view! { <button>{label}</button> },
    )
}

/// A tag for its own findings, and for the worst among its sources' and consumers'.
fn findings(page: &Page, at: &Address, queue: &QueuePage) -> Vec<AnyView> {
    let mut by_resource = BTreeMap::<&str, Vec<Severity>>::new();
    for finding in queue
        .findings
        .iter()
        .filter(|finding| finding.severity < Severity::NotRun)
    {
        by_resource
            .entry(&finding.resource)
            .or_default()
            .push(finding.severity);
    }
    let worst =
        |severities: &[Severity]| severities.iter().copied().min().unwrap_or(Severity::NotRun);
    let own = by_resource.remove_entry(at.name.as_str());
    let other = by_resource
        .into_iter()
        .min_by_key(|(_, severities)| worst(severities));
    let tag = |(resource, severities): (&str, Vec<Severity>)| {
        let count = words::plural(severities.len(), "finding");
        let text = if resource == at.name {
            count
        } else {
            format!("{count} on {resource}")
        };
        view! { <a class=format!("tag {}", ui::tone(worst(&severities))) href=page.link("/checks", &[("q", resource)])>{text}</a> }.into_any()
    };
    own.into_iter()
        .chain(other.filter(|(_, severities)| worst(severities) < Severity::Info))
        .map(tag)
        .collect()
}

fn menu(page: &Page, at: &Address, queue: &QueuePage) -> AnyView {
    let (view, operates) = (&queue.view, page.may(Role::Operator, at));
    let (region, url) = (
        queue.snapshot.account.region.clone().unwrap_or_default(),
        form_urlencoded::byte_serialize(view.queue.url.as_bytes()).collect::<String>(),
    );
    let console = match view.queue.arn.split(':').nth(1) {
        Some("aws-cn") => "console.amazonaws.cn",
        Some("aws-us-gov") => "console.amazonaws-us-gov.com",
        _ => "console.aws.amazon.com",
    };
    let acknowledged = view.acknowledged.is_some();
    view! {
        <details class="menu">
            <summary class="button">"More"</summary>
            <div>
                {operates.then(|| view! { <a href=page.queue_link(at, "/send", &[])>"Send or import messages…"</a> })}
                {(operates && view.queue.depth.total() > 0).then(|| {
                    let label = if acknowledged { "Take back the acknowledgement" } else { "Acknowledge until it grows" };
                    page.form_on("acknowledge", at, "", &[("on", if acknowledged { "false" } else { "true" })], view! { <button>{label}</button> })
                })}
                <a href=page.link("/map", &[("focus", &at.name)])>"Show on the map"</a>
                <a href=format!("https://{console}/sqs/v3/home?region={region}#/queues/{url}") rel="noreferrer">"Open in the AWS console"</a>
                {(operates && !view.links.sources.is_empty()).then(|| job_button(page, at, "move_task", &[], "Start an SQS move task…"))}
                {operates.then(|| job_button(page, at, "purge", &[], "Purge…"))}
            </div>
        </details>
    }
    .into_any()
}

fn banners(page: &Page, at: &Address, queue: &QueuePage) -> Vec<AnyView> {
    let view = &queue.view;
    let lead = match view.queue.read_at {
        Some(_) => "These counts are out of date.",
        None => "Only what Nixie has stored can be shown.",
    };
    let problem = view.queue.problem.as_ref().or(queue.outage.as_ref());
    let mut banners = Vec::from_iter(problem.map(|error| ui::problem(lead, error)));
    banners.extend(crate::jobs::banners(page, &queue.jobs));
    let is_held_back =
        |trigger: &&Trigger| !trigger.is_enabled() || trigger.max_concurrency.is_some();
    for trigger in view.links.triggers.iter().filter(is_held_back) {
        let job = queue.job_behind(trigger);
        let what = trigger
            .max_concurrency
            .filter(|_| trigger.is_enabled())
            .map_or("paused".into(), |most| format!("capped at {most}"));
        let who = job.map(|job| {
            format!(
                " by {} {}. {}",
                job.author,
                job.ended_at.map(ui::ago).unwrap_or_default(),
                job.status.as_deref().unwrap_or_default()
            )
        });
        let expiry = view.expiry.map_or(
            format!("{} after they were sent", words::span(view.queue.retention)),
            |(at, _)| format!("in {}", ui::until(at)),
        );
        let text = format!(
            "The trigger to {} is {what}{} Waiting messages start to expire {expiry}.",
            trigger.function(),
            who.unwrap_or(".".into())
        );
        let undo = (page.may(Role::Operator, at) && !trigger.is_enabled()).then(|| {
            job_button(
                page,
                at,
                "trigger:resume",
                &[("function", &trigger.id)],
                "Resume…",
            )
        });
        banners.extend(
            (job.is_some() || !trigger.is_enabled())
                .then(|| ui::notice("warn", view! { <p>{text}</p>{undo} })),
        );
    }
    for task in queue
        .move_tasks
        .iter()
        .take(1)
        .filter(|task| task.is_running() || (engine::now() - task.started_at).num_hours() < 1)
    {
        let total = task
            .total
            .map(|total| format!(" of {}", words::count(total)))
            .unwrap_or_default();
        let text = format!(
            "An SQS move task from {} is {}: about {}{total} moved. {}",
            ui::ago(task.started_at),
            task.status.to_lowercase(),
            words::count(task.moved),
            task.failure.as_deref().unwrap_or_default()
        );
        let cancel = (task.handle.is_some() && page.may(Role::Operator, at)).then(|| {
            page.form_on(
                "cancel_move_task",
                at,
                "",
                &[],
                view! { <button>"Cancel it"</button> },
            )
        });
        banners.push(ui::notice("info", view! { <p>{text}</p>{cancel} }));
    }
    banners
}

pub async fn page(page: Page, Path(name): Path<String>) -> Reply {
    let queue = page
        .engine()
        .queue_page(&page.actor, &page.address(&name))
        .await?;
    let (view, snapshot) = (&queue.view, &queue.snapshot);
    let at = address(&snapshot.account.name, &view.queue.name);
    let reads = page.may(Role::Reader, &at);
    // AWS does not have it, or does not answer.
    let only_stored = view
        .queue
        .problem
        .as_ref()
        .filter(|_| view.queue.read_at.is_none());
    match only_stored {
        Some(problem) if !reads => return Err(problem.clone().into()),
        Some(_) if page.place() == Place::Queue => {
            let place = if view.in_custody > 0 {
                Place::Custody
            } else {
                Place::Archive
            };
            return Ok(
                Redirect::to(&page.queue_link(&at, "", &[("in", place.into())])).into_response(),
            );
        }
        _ => {}
    }
    let shows_messages =
        reads && (!page.param("in").is_empty() || (view.is_dlq() && page.param("view").is_empty()));
    let (refresh, body): (_, Box<dyn FnOnce() -> AnyView + Send>) = match shows_messages {
        true => {
            let messages = triage::Messages::load(&page, &at, &queue).await?;
            (
                Refresh::busy_if(messages.is_busy()),
                Box::new(|| messages.view(&page, &at, &queue)),
            )
        }
        false => {
            let details = details::Details::load(&page, &at, &queue).await?;
            (Refresh::Live, Box::new(|| details.view(&page, &at, &queue)))
        }
    };
    Ok(page.render(&at.name, refresh, || {
        let tab = |label: String, place: Place| (label, page.queue_link(&at, "", &[("in", place.into())]), shows_messages && page.place() == place);
        let mut tabs = vec![("Details".into(), page.queue_link(&at, "", &[("view", "details")]), !shows_messages)];
        if reads {
            tabs.insert(usize::from(!view.is_dlq()), tab("Messages".into(), Place::Queue));
            tabs.retain(|_| only_stored.is_none());
            tabs.extend((view.in_custody > 0 || page.place() == Place::Custody).then(|| tab(format!("Custody ({})", words::count(view.in_custody)), Place::Custody)));
            tabs.push(tab("Archive".into(), Place::Archive));
        }
        let depth = view.queue.depth;
        view! {
            <div class="head">
                <div class="what">
                    <div class="line">
                        <h1>{at.name.clone()}</h1>
                        {page.account_tag(&snapshot.account.name)}
                        {view.links.dlq_basis.map(|basis| ui::tag("", if basis == model::DlqBasis::Name { "DLQ, by its name" } else { "DLQ" }))}
                        {view.verdict.as_ref().map(|verdict| ui::tag(ui::tone(verdict.severity), &verdict.text))}
                        {findings(&page, &at, &queue)}
                        {view.acknowledged.as_ref().map(|hush| ui::tag("", format!("acknowledged by {}", hush.author)))}
                    </div>
                    <div class="line quiet">
                        {flow(&page, snapshot, view)}
                        {only_stored.is_none().then(|| view! { <span class="dot">{format!("{} waiting, {} in flight, {} delayed", words::count(depth.visible), words::count(depth.in_flight), words::count(depth.delayed))}</span> })}
                        {crate::overview::expiry(view).filter(|_| view.verdict.as_ref().is_none_or(|verdict| !verdict.is_about_expiry)).map(|text| view! { <span class="dot">{text}</span> })}
                    </div>
                </div>
                {queue.runbook.clone().map(|runbook| view! { <a class="button" href=runbook rel="noreferrer">"Runbook"</a> })}
                {only_stored.is_none().then(|| menu(&page, &at, &queue))}
            </div>
            <div class="notices">{banners(&page, &at, &queue)}</div>
            {ui::tabs("tabs", "This queue", tabs)}
            {(!reads).then(|| view! { <p class="quiet">{page.why_not(Role::Reader, &at)}</p> })}
            {body()}
        }
        .into_any()
    }))
}
