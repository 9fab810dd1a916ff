//! A queue over time, its consumers and its settings in plain words.

use std::time::Duration;

use engine::QueuePage;
use leptos::prelude::*;
use model::{
    Address, DlqBasis, History, LogQuery, Panel, Repeat, Role, Trigger, short_name, words,
};

use super::job_button;
use crate::{
    page::{Page, address},
    ui::{self, chart},
};

pub const RANGES: [(&str, i64); 5] = [
    ("1 h", 3600),
    ("6 h", 21_600),
    ("1 day", 86_400),
    ("3 days", 259_200),
    ("14 days", 1_209_600),
];

pub struct Details {
    history: History,
    /// Messages that the logs show failing, and that have tries left.
    struggling: Vec<Repeat>,
}

fn trigger_row(page: &Page, at: &Address, queue: &QueuePage, trigger: &Trigger) -> AnyView {
    let function = address(&queue.snapshot.account.name, trigger.function());
    let field = [("function", trigger.id.as_str())];
    let controls = page.may(Role::Operator, at).then(|| {
        let cap = view! { <input name="value" type="number" min="2" max="1000" value=trigger.max_concurrency placeholder="none" aria-label="Most concurrent invocations"/><button>"Cap…"</button> };
        view! {
            {if trigger.is_enabled() { job_button(page, at, "trigger:pause", &field, "Pause…") } else { job_button(page, at, "trigger:resume", &field, "Resume…") }}
            {page.form_on("preview", at, "row", &[("act", "trigger:cap"), field[0]], cap)}
        }
    });
    let throttled = queue
        .snapshot
        .function(&trigger.function_arn)
        .and_then(|function| function.reserved_concurrency?)
        .map(|most| format!("reserved {most}"));
    view! {
        <tr id=ui::key("trigger", &trigger.id)>
            <th scope="row"><a href=page.consumer_link(&function, &[])>{trigger.function_arn.rsplit(":function:").next().map(String::from)}</a></th>
            <td>{ui::tag(if trigger.is_enabled() { "good" } else { "warn" }, &trigger.state)}{(!trigger.filters.is_empty() || trigger.hidden_filters).then(|| ui::tag("", "filtered"))}</td>
            <td class="n">{trigger.batch_size}</td>
            <td class="n">{words::span(trigger.window)}</td>
            <td>{if trigger.partial_responses || trigger.batch_size == 1 { "One message" } else { "Its whole batch" }}</td>
            <td><div class="row">{throttled.map(|text| ui::tag("warn", text))}{controls}</div></td>
        </tr>
    }
    .into_any()
}

fn settings(page: &Page, queue: &QueuePage) -> AnyView {
    let (q, links, account) = (
        &queue.view.queue,
        &queue.view.links,
        &queue.snapshot.account.name,
    );
    let link = |name: &str| view! { <a class="item" href=page.queue_link(&address(account, name), "", &[])>{name.to_owned()}</a> };
    let list = |names: Vec<String>| ui::text(names.join(", ")).filter(|_| !names.is_empty());
    let basis = links.dlq_basis.map(|basis| match basis {
        DlqBasis::RedrivePolicy => "Another queue's redrive policy names it.",
        DlqBasis::Function => "A function puts its failed events here.",
        DlqBasis::Subscription => "A subscription puts what it cannot deliver here.",
        DlqBasis::Configuration => "Nixie's configuration says so.",
        DlqBasis::Name => "A guess from its name. Nothing is known to send failures here.",
    });
    let failures = q.redrive_policy.as_ref().map(|policy| view! { {format!("After {}, it moves to ", words::plural(policy.max_receives, "receive"))}{link(short_name(&policy.dlq_arn))} }.into_any());
    ui::facts(vec![
        (
            "Type",
            ui::text(if q.is_fifo() {
                "FIFO: in order within each message group"
            } else {
                "Standard: at least once, in no set order"
            }),
        ),
        ("Why a DLQ", basis.and_then(ui::text)),
        (
            "Source queues",
            (!links.sources.is_empty()).then(|| {
                links
                    .sources
                    .iter()
                    .map(|name| link(name))
                    .collect_view()
                    .into_any()
            }),
        ),
        (
            "Topics",
            list(
                links
                    .feeds
                    .iter()
                    .map(|feed| {
                        format!(
                            "{} ({})",
                            short_name(&feed.topic_arn),
                            if feed.raw { "raw" } else { "in an envelope" }
                        )
                    })
                    .collect(),
            ),
        ),
        (
            "A failing message",
            failures.or_else(|| {
                ui::text("Is tried until it expires. There is no DLQ.").filter(|_| basis.is_none())
            }),
        ),
        (
            "Retention",
            ui::text(format!(
                "Messages expire after {}.",
                words::span(q.retention)
            )),
        ),
        (
            "Visibility",
            ui::text(format!(
                "A received message is hidden for {}.",
                words::span(q.visibility_timeout)
            )),
        ),
        (
            "Delay",
            ui::text(format!("New messages wait {}.", words::span(q.delay)))
                .filter(|_| q.delay > 0),
        ),
        (
            "Polling",
            ui::text(if q.receive_wait > 0 {
                format!("Long: a receive waits up to {} s.", q.receive_wait)
            } else {
                "Short, unless the consumer asks to wait.".into()
            }),
        ),
        (
            "Largest message",
            ui::text(words::bytes(q.max_message_bytes as u64)),
        ),
        (
            "Deduplication",
            ui::text("By the body, unless the sender gives an id.")
                .filter(|_| q.content_deduplication),
        ),
        (
            "Encryption",
            ui::text(
                q.encryption
                    .as_ref()
                    .map_or("None".into(), |key| format!("With {key}")),
            ),
        ),
        (
            "Tags",
            list(
                q.tags
                    .iter()
                    .map(|(key, value)| format!("{key}={value}"))
                    .collect(),
            ),
        ),
        (
            "ARN",
            Some(view! { <code>{q.arn.clone()}</code>{ui::copy("Copy", &q.arn)} }.into_any()),
        ),
    ])
}

impl Details {
    pub async fn load(page: &Page, at: &Address, queue: &QueuePage) -> model::Result<Self> {
        let (q, links, mut struggling) = (&queue.view.queue, &queue.view.links, Vec::new());
        let consumers = links
            .triggers
            .iter()
            .map(|trigger| trigger.function().to_owned())
            .chain(links.worker_logs.clone());
        for name in consumers
            .filter(|_| q.depth.total() > 0)
            .collect::<Vec<_>>()
        {
            let query = LogQuery {
                since: (q.visibility_timeout * 5).clamp(900, 21_600),
                ..LogQuery::default()
            };
            if let Ok(Some(report)) = page
                .engine()
                .log_report(
                    &page.actor,
                    &Address { name, ..at.clone() },
                    query,
                    Duration::ZERO,
                )
                .await
            {
                let has_tries_left = |repeat: &&Repeat| {
                    q.redrive_policy
                        .as_ref()
                        .is_none_or(|policy| repeat.failures < policy.max_receives)
                };
                let is_current = |repeat: &&Repeat| {
                    repeat.successes == 0
                        && (engine::now() - repeat.last_at).num_seconds()
                            < 2 * q.visibility_timeout + 60
                };
                struggling.extend(
                    report
                        .repeats
                        .iter()
                        .filter(has_tries_left)
                        .filter(is_current)
                        .take(20)
                        .cloned(),
                );
            }
        }
        Ok(Self {
            history: page
                .engine()
                .queue_history(&page.actor, at, ui::ranges(page, &RANGES, 3600).0)
                .await?,
            struggling,
        })
    }

    pub fn view(self, page: &Page, at: &Address, queue: &QueuePage) -> AnyView {
        let (links, history) = (&queue.view.links, &self.history);
        let worker = |group: &String| view! { <p>"A worker that logs to " <a href=page.consumer_link(&Address { name: group.clone(), ..at.clone() }, &[])>{group.clone()}</a></p> };
        let repeat = |repeat: Repeat| {
            view! { <tr><td><code>{repeat.id}</code></td><td>{repeat.group}</td><td class="n">{repeat.failures}</td><td>{repeat.error}</td><td>{ui::time(repeat.last_at)}</td></tr> }.into_any()
        };
        let consumers = match queue.snapshot.problems.get(&Panel::Triggers) {
            Some(error) => Some(ui::problem("Could not read the triggers.", error)),
            None if !links.triggers.is_empty() => {
                let rows = links.triggers.iter().map(|trigger| trigger_row(page, at, queue, trigger)).collect();
                Some(ui::table("Triggers", &["Function", "State", ">Batch size", ">Window", "A failure retries", "Control"], rows))
            }
            None => links.worker_logs.is_empty().then(|| view! { <p class="quiet">"No Lambda trigger reads it. If a container does, name its log group in the tag " <code>"nixie:log-groups"</code> "."</p> }.into_any()),
        };
        view! {
            <section>
                <div class="bar"><h2>"Over time"</h2>{ui::ranges(page, &RANGES, 3600).1}</div>
                {history.problem.as_ref().map(|error| ui::notice("", view! { <p>{format!("These are Nixie's own samples only. {error}")}</p> }))}
                <div class="charts">
                    {chart::chart("Messages", history, &[0, 1, 2], chart::whole, None)}
                    {chart::chart("Age of the oldest", history, &[3], |seconds| words::span(seconds as i64), None)}
                    {chart::chart("Sent and deleted", history, &[4, 5], chart::whole, None)}
                </div>
            </section>
            <section><h2>"Consumers"</h2>{consumers}{links.worker_logs.iter().map(worker).collect_view()}</section>
            {(!self.struggling.is_empty()).then(|| view! {
                <section>
                    <h2>"Failing, and not dead yet " <span class="quiet">"from the logs"</span></h2>
                    {ui::table("Failing messages", &["Message", "Group", ">Failed tries", "Error", "Last try"], self.struggling.into_iter().map(repeat).collect())}
                </section>
            })}
            <section><h2>"Settings"</h2><div class="panel">{settings(page, queue)}</div></section>
        }
        .into_any()
    }
}
