//! The right column: why one message failed, what is in it, and what happened to it.

use engine::{QueuePage, payload};
use leptos::prelude::*;
use model::{Address, Attempt, Detail, Evidence, Place, Role, short_name, words};

use super::{
    causes::{LoggedMeanwhile, evidence},
    tree,
};
use crate::{page::Page, ui};

/// More than this is loaded on request.
const MOST_CHARACTERS: usize = 20_000;

fn why(detail: &Detail, explaining: bool) -> AnyView {
    let hint = detail.logging_hint.clone().map(|line| view! { <p class="quiet">"For firm evidence, have the handler log the id and the error together:"</p><pre>{line}</pre> });
    match &detail.error {
        Some(error) => view! {
            <div class="why">
                <div class="line"><strong>{words::clip(error, 400)}</strong>{evidence(detail.evidence)}</div>
                {(detail.evidence == Evidence::Likely).then(|| view! { <p class="quiet">{detail.evidence.meaning()}</p> })}
                {detail.bystander.then(|| view! { <p>"That is another message's error. This one only shared its batch, and may already have been processed."</p> })}
                {detail.trace.clone().map(|trace| view! { <pre class="trace" tabindex="0">{trace}</pre> })}
                {hint}
            </div>
        }
        .into_any(),
        None if explaining => view! { <p class="quiet">"Looking for it in the logs…"</p> }.into_any(),
        None if !detail.logs_read => ui::notice("warn", "Its consumer's logs were not read, so why it failed is unknown."),
        None if !detail.meanwhile.is_empty() => view! {
            <div class="why">
                <p>"Nothing ties this message to one error, and Nixie does not guess among several."</p>
                <LoggedMeanwhile errors=detail.meanwhile.clone()/>
                {hint}
            </div>
        }
        .into_any(),
        None if !detail.attempts.is_empty() => ui::notice("", "The logs show it being handled with no error. It may have outrun its visibility timeout, or been listed as a batch item failure."),
        None => view! { <p class="quiet">"Nothing in the message or in the logs says why it failed."</p>{hint} }.into_any(),
    }
}

fn content(page: &Page, at: &Address, detail: &Detail) -> AnyView {
    let (message, tab) = (&detail.message, page.param("tab"));
    let text = |text: &str| {
        let whole = page.queue_link(at, "/body", &[("in", page.param("in")), ("m", &message.id)]);
        let more = (text.len() > MOST_CHARACTERS).then(|| view! { <p><a href=whole>{format!("Open the whole body ({})", words::bytes(message.body.len() as u64))}</a></p> });
        view! { <pre class="body" tabindex="0">{words::clip(text, MOST_CHARACTERS)}</pre>{more} }
            .into_any()
    };
    let attribute = |(name, attribute): (&String, &model::Attribute)| {
        let (field, json) = (
            format!("attr.{name}"),
            serde_json::Value::from(attribute.value()).to_string(),
        );
        view! { <div class="leaf">{format!("{name} ")}<span class="quiet">{format!("({}): ", attribute.data_type)}</span>{tree::value(page, &field, &json, attribute.value())}{tree::tools(page, &field)}</div> }
    };
    let body = match tab {
        "raw" => text(&message.body),
        "attributes" if message.attributes.is_empty() => {
            view! { <p class="quiet">"It has no attributes."</p> }.into_any()
        }
        "attributes" => {
            view! { <div class="tree">{message.attributes.iter().map(attribute).collect_view()}</div> }.into_any()
        }
        _ => match (detail.payload.len() <= 2 * MOST_CHARACTERS).then(|| payload::tree(&detail.payload)).flatten() {
            Some(root) => view! { <div class="tree">{tree::view(page, &root, 0)}</div> }.into_any(),
            None => text(&payload::format(&detail.payload)),
        },
    };
    let tabs = [
        ("Payload".into(), ""),
        ("Raw".into(), "raw"),
        (
            format!("Attributes ({})", message.attributes.len()),
            "attributes",
        ),
    ];
    let layers = detail
        .layers
        .iter()
        .map(|layer| layer.label())
        .collect::<Vec<_>>()
        .join(" › ");
    view! {
        <div class="bar">
            {ui::tabs("segments", "The message's content", tabs.map(|(label, key)| (label, page.with(&[("tab", key), ("m", &message.id)]) + "#message", tab == key)).into())}
            {(message.body.len() <= MOST_CHARACTERS).then(|| ui::copy("Copy body", &message.body))}
        </div>
        {(!layers.is_empty() && tab.is_empty()).then(|| view! { <p class="quiet small">{format!("Inside: {layers}")}</p> })}
        {detail.undecoded.clone().map(|why| ui::notice("warn", format!("Shown undecoded. {why}")))}
        {message.masked.then(|| view! { <p class="quiet small">"Some values are masked. A redrive sends the true ones."</p> })}
        {body}
    }
    .into_any()
}

fn attempt(
    page: &Page,
    at: &Address,
    (number, attempt): (usize, &Attempt),
    guessed: bool,
) -> AnyView {
    let invocation = &attempt.invocation;
    let cold = invocation
        .init_ms
        .filter(|_| invocation.cold)
        .map(|ms| format!(", cold start {}", words::millis(ms)))
        .unwrap_or_default();
    let took = invocation
        .duration_ms
        .map(|ms| format!(", {}", words::millis(ms)))
        .unwrap_or_default();
    let consumer = page.consumer_link(
        &Address {
            name: attempt.consumer.to_string(),
            ..at.clone()
        },
        &[],
    );
    let outcome = match () {
        _ if attempt.bystander => ui::tag("warn", "Batch failed"),
        _ if attempt.error.is_some() && invocation.outcome == model::Outcome::Ok => {
            ui::tag("bad", "Record failed")
        }
        _ if attempt.is_suspect && invocation.outcome == model::Outcome::Ok => {
            ui::tag("warn", "A record failed")
        }
        _ => ui::logs::outcome(invocation),
    };
    view! {
        <li>
            <details>
                <summary>{ui::time(invocation.started_at)}<span>{format!("{}{took}{cold}", if guessed { "A failure at that time".into() } else { format!("Try {}", number + 1) })}</span>{outcome}</summary>
                <p class="quiet small"><a href=consumer>{attempt.consumer.to_string()}</a>" "<code>{invocation.request_id.clone()}</code></p>
                {ui::logs::lines(&invocation.lines, None)}
            </details>
        </li>
    }
    .into_any()
}

fn timeline(page: &Page, at: &Address, queue: &QueuePage, detail: &Detail) -> AnyView {
    let (message, restarts_clock) = (
        &detail.message,
        queue.view.queue.is_fifo() && detail.message.source.is_some(),
    );
    let earlier = |item: &model::Item| {
        let text = format!(
            "Sent to {} by job {}, when its id was {}",
            words::target(item.target.as_deref().unwrap_or_default()),
            item.job,
            words::clip(&item.id, 8)
        );
        view! { <li>{item.at.map(ui::time)}<a href=page.job_link(item.job)>{text}</a></li> }
    };
    let source = message.source.as_deref().map(short_name);
    let dead_at = if restarts_clock {
        Some(message.sent_at)
    } else {
        detail
            .attempts
            .last()
            .filter(|_| detail.evidence == Evidence::Logged)
            .map(|last| last.invocation.ended_at)
    };
    view! {
        <h3>"Timeline"</h3>
        <ol class="timeline">
            {detail.history.iter().map(earlier).collect_view()}
            {(!restarts_clock).then(|| view! { <li>{ui::time(message.sent_at)}<span>{format!("Sent to {}", source.unwrap_or(&at.name))}</span></li> })}
            {detail.attempts.iter().enumerate().map(|each| attempt(page, at, each, detail.evidence == Evidence::Likely)).collect_view()}
            {source.map(|_| view! { <li>{dead_at.map(ui::time)}<span>{if restarts_clock || dead_at.is_none() { "Dead-lettered" } else { "Dead-lettered after this" }}</span></li> })}
            {detail.removal.as_ref().map(|removal| view! { <li>{ui::time(removal.at)}<a href=page.job_link(removal.job)>{removal.to_string()}</a></li> })}
        </ol>
    }
    .into_any()
}

pub fn view(
    page: &Page,
    at: &Address,
    queue: &QueuePage,
    detail: &Detail,
    explaining: bool,
) -> AnyView {
    let (message, place) = (&detail.message, page.place());
    let code = |text: &Option<String>| {
        text.clone()
            .map(|text| view! { <code>{text}</code> }.into_any())
    };
    let source = message.source.as_deref().map(|arn| view! { <a href=page.queue_link(&Address { name: short_name(arn).into(), ..at.clone() }, "", &[])>{short_name(arn).to_owned()}</a> }.into_any());
    let link =
        |rest: &str| page.queue_link(at, rest, &[("in", page.param("in")), ("m", &message.id)]);
    let facts = ui::facts(vec![
        ("Id", Some(view! { <code>{message.id.clone()}</code>{ui::copy("Copy", &message.id)} }.into_any())),
        (
            "Sent",
            Some(
                view! { {ui::time_with(message.sent_at, "ds")}{format!(", {}", ui::ago(message.sent_at))} }.into_any(),
            ),
        ),
        (
            "Expires",
            ui::text(format!(
                "in {}",
                ui::until(message.sent_at + chrono::Duration::seconds(queue.view.queue.retention))
            ))
            .filter(|_| place == Place::Queue),
        ),
        (
            "Leaves the archive",
            detail.removal.as_ref().and_then(|removal| ui::text(format!("in {}", ui::until(removal.until?)))),
        ),
        ("Source", source.or(ui::text("Not stated"))),
        ("Receive count", ui::text(format!("{}, counting scans", message.receives))),
        ("Size", ui::text(words::bytes(message.size() as u64))),
        ("Group", code(&message.group)),
        ("Deduplication id", code(&message.deduplication_id)),
        ("Trace header", code(&message.trace_header)),
    ]);
    view! {
        {why(detail, explaining)}
        {content(page, at, detail)}
        <div class="row">
            {(page.may(Role::Operator, at) && place != Place::Archive).then(|| view! { <a class="button" href=link("/edit") data-key="e">"Edit and redrive…"</a> })}
            {page.may(Role::Operator, at).then(|| view! { <a class="button" href=link("/send")>"Send one like it…"</a> })}
            {detail.logs_link.clone().map(|link| view! { <a class="button" href=link rel="noreferrer">"Open in your logs"</a> })}
        </div>
        {timeline(page, at, queue, detail)}
        {facts}
    }
    .into_any()
}
