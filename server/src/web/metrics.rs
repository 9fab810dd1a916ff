//! `/metrics`, for Prometheus. It holds counts and names, never payloads.

use app::{Failure, Page};
use axum::{http::header::CONTENT_TYPE, response::IntoResponse};
use prometheus_client::{
    encoding::text::encode,
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};

type Labels = Vec<(&'static str, String)>;

fn labels(pairs: &[(&'static str, &str)]) -> Labels {
    pairs
        .iter()
        .map(|(name, value)| (*name, value.replace(['"', '\\', '\n'], "_")))
        .collect()
}

pub async fn scrape(page: Page) -> Result<impl IntoResponse, Failure> {
    let mut registry = Registry::with_prefix("nixie");
    let [messages, dead, custody, read_at, readable, alerts] = [
        ("queue_messages", "SQS's approximate count"),
        (
            "dead_letters",
            "Messages in a DLQ, including any that Nixie is reading",
        ),
        ("custody_messages", "Messages in Nixie's custody"),
        (
            "queue_read_timestamp_seconds",
            "When the queue was last read",
        ),
        (
            "account_readable",
            "Whether the account's queues could be listed",
        ),
        ("alerts_firing", "Alerts that have started and not ended"),
    ]
    .map(|(name, help)| {
        let family = Family::<Labels, Gauge>::default();
        registry.register(name, help, family.clone());
        family
    });
    let calls = Family::<Labels, Counter>::default();
    registry.register("aws_calls", "Calls that Nixie has made", calls.clone());

    for account in page.engine().overview(&page.actor).await? {
        for (view, at) in account
            .queues
            .iter()
            .filter_map(|view| Some((view, view.queue.read_at?)))
        {
            let (own, depth) = (
                [
                    ("account", &*account.snapshot.account.name),
                    ("queue", &view.queue.name),
                ],
                view.queue.depth,
            );
            for (state, count) in [
                ("visible", depth.visible),
                ("in_flight", depth.in_flight),
                ("delayed", depth.delayed),
            ] {
                messages
                    .get_or_create(&labels(&[own[0], own[1], ("state", state)]))
                    .set(count as i64);
            }
            read_at.get_or_create(&labels(&own)).set(at.timestamp());
            if view.is_dlq() {
                dead.get_or_create(&labels(&own)).set(depth.total() as i64);
            }
        }
        for view in account
            .queues
            .iter()
            .filter(|view| view.is_dlq() || view.in_custody > 0)
        {
            let own = [
                ("account", &*account.snapshot.account.name),
                ("queue", &view.queue.name),
            ];
            custody
                .get_or_create(&labels(&own))
                .set(view.in_custody as i64);
        }
    }
    for status in page.engine().status(&page.actor) {
        let account = ("account", &*status.account.name);
        readable
            .get_or_create(&labels(&[account]))
            .set(status.problem.is_none().into());
        status.permissions.iter().for_each(|each| {
            _ = calls
                .get_or_create(&labels(&[account, ("action", each.action)]))
                .inc_by(each.usage.calls)
        });
    }
    for alert in page
        .engine()
        .alerts(&page.actor)
        .await?
        .iter()
        .filter(|alert| alert.ended_at.is_none())
    {
        alerts
            .get_or_create(&labels(&[
                ("account", &alert.account),
                ("resource", &alert.resource),
                ("rule", alert.rule.into()),
            ]))
            .set(1);
    }
    let mut text = String::new();
    let _ = encode(&mut text, &registry);
    Ok((
        [(
            CONTENT_TYPE,
            "application/openmetrics-text; version=1.0.0; charset=utf-8",
        )],
        text,
    ))
}
