//! Consumers: the list, and one consumer's figures and logs.

mod figures;
mod invocations;

use std::time::Duration;

use axum::extract::Path;
use engine::ConsumerView;
use leptos::prelude::*;
use model::{ErrorKind, LogQuery, Panel, words};

use crate::{
    action::{self, AppError},
    page::{Page, Reply, address},
    shell::Refresh,
    ui::{self, chart},
};

const RANGES: [(&str, i64); 6] = [
    ("Live tail", 300),
    ("1 h", 3600),
    ("6 h", 21_600),
    ("1 day", 86_400),
    ("3 days", 259_200),
    ("14 days", 1_209_600),
];

#[server(prefix = "/actions", endpoint = "insights")]
async fn insights(
    account: String,
    name: String,
    back: String,
    since: i64,
) -> Result<String, AppError> {
    let page = action::page()?;
    page.engine()
        .run_insights(&page.actor, &address(&account, &name), since)
        .await?;
    Ok(page.safe_return(&back))
}

fn queues(page: &Page, consumer: &ConsumerView) -> AnyView {
    let link = |name: &String| view! { <a class="item" href=page.queue_link(&address(&consumer.account, name), "", &[])>{name.clone()}</a> };
    consumer.queues.iter().map(link).collect_view().into_any()
}

pub async fn list_page(page: Page) -> Reply {
    let (snapshots, filter) = (
        page.engine().snapshots(&page.actor),
        page.param("q").to_lowercase(),
    );
    let mut consumers = page.engine().consumers(&page.actor);
    consumers.retain(|consumer| consumer.name.to_lowercase().contains(&filter));
    consumers.sort_by_key(|consumer| {
        std::cmp::Reverse(
            consumer
                .health
                .map_or(0, |health| (health.errors + health.throttles) as u64),
        )
    });
    for snapshot in &snapshots {
        page.engine().mark_viewed(&snapshot.account.name, []);
    }
    let reading = snapshots
        .iter()
        .any(|snapshot| snapshot.wired_at.is_none() && snapshot.problems.is_empty());
    let row = |consumer: &ConsumerView| {
        let function = consumer
            .function
            .as_ref()
            .filter(|function| !function.arn.is_empty());
        let trouble = |count: f64, what: &str| {
            (count > 0.0).then(|| ui::tag("bad", words::plural(count as u64, what)))
        };
        view! {
            <tr id=ui::key("consumer", (&consumer.account, &consumer.name))>
                <th scope="row"><a href=page.consumer_link(&address(&consumer.account, &consumer.name), &[])>{consumer.name.clone()}</a>{page.account_tag(&consumer.account)}</th>
                <td>{queues(&page, consumer)}</td>
                <td>{consumer.function.as_ref().map_or(Some("container worker".into()), |function| function.runtime.clone())}</td>
                <td class="n">{function.map(|function| words::span(function.timeout))}</td>
                <td class="n">{function.map(|function| format!("{} MB", function.memory_mb))}</td>
                <td>
                    {consumer.health.map(|health| [trouble(health.errors, "error"), trouble(health.throttles, "throttle")])}
                    {consumer.health.is_none().then(|| view! { <span class="quiet">"not measured"</span> })}
                </td>
            </tr>
        }
        .into_any()
    };
    let wired_at = snapshots
        .iter()
        .filter_map(|snapshot| snapshot.wired_at)
        .min();
    Ok(page.as_of(wired_at).render("Functions", Refresh::busy_if(reading), || {
        let problems: Vec<_> = snapshots.iter().filter_map(|snapshot| snapshot.problems.get(&Panel::Queues).or(snapshot.problems.get(&Panel::Triggers))).map(|error| ui::problem("Could not read the consumers.", error)).collect();
        let unmeasured = snapshots.iter().filter_map(|snapshot| snapshot.problems.get(&Panel::Metrics));
        let unmeasured = unmeasured.map(|error| ui::problem("Errors and throttles are missing or out of date.", error)).collect_view();
        let list = match consumers.is_empty() {
            true if reading => Some(ui::loading("Asking AWS for the functions…")),
            true => problems.is_empty().then(|| ui::empty("No consumers found", "This lists the functions that a queue or topic triggers, and workers named by a queue's nixie:log-groups tag.")),
            false => Some(ui::table("Consumers", &["Consumer", "Reads", "Runtime", ">Timeout", ">Memory", "Last 15 minutes"], consumers.iter().map(row).collect())),
        };
        view! { <div class="bar"><h1>"Functions"</h1>{ui::filter(&page, "Filter the functions", "Filter by name")}</div><div class="notices">{problems}{unmeasured}</div>{list} }.into_any()
    }))
}

pub async fn page(page: Page, Path(name): Path<String>) -> Reply {
    let (engine, actor) = (page.engine(), &page.actor);
    let consumer = engine
        .consumer(
            actor,
            &page.address(
                Some(page.param("group"))
                    .filter(|group| !group.is_empty())
                    .unwrap_or(&name),
            ),
        )
        .await?;
    let (at, since) = (
        address(&consumer.account, &consumer.name),
        ui::ranges(&page, &RANGES, 3600).0,
    );
    let query = LogQuery {
        since,
        until: None,
        text: page.param("q").into(),
        level: page.parsed("level"),
        failed_only: page.param("level") == "failed",
        limit: 50,
    };
    let history = async {
        if consumer.function.is_some() {
            engine.function_history(actor, &at, since).await.ok()
        } else {
            None
        }
    };
    let (report, history) = tokio::join!(
        engine.log_report(actor, &at, query, Duration::from_millis(700)),
        history
    );
    let last_insights = engine.last_insights(actor, &at).await.ok().flatten();
    engine.mark_viewed(&consumer.account, []);
    let refresh = Refresh::busy_if(matches!(report, Ok(None)) || since == 300);
    let read_at = report.iter().flatten().map(|report| report.to).next();
    Ok(page.as_of(read_at).render(&at.name, refresh, || {
        let function = consumer.function.as_ref().filter(|function| !function.arn.is_empty());
        let settings = function.map(|function| format!("{}, {} MB, times out after {}", function.runtime.as_deref().unwrap_or("container image"), function.memory_mb, words::span(function.timeout)));
        let limit = function.and_then(|function| function.reserved_concurrency?).map(f64::from);
        let shown = report.as_ref().ok().and_then(Option::as_ref);
        let ask = view! { <p>"Logs Insights can work out figures for the whole range. AWS bills it by the bytes scanned."</p><button>"Ask Logs Insights"</button> };
        let offers_insights = consumer.function.is_some() && (since > 21_600 || shown.is_some_and(|report| report.cut_short_at.is_some()) || report.as_ref().is_err_and(|error| error.kind == ErrorKind::Refused));
        view! {
            <div class="head">
                <div class="what">
                    <h1>{at.name.clone()}</h1>
                    <div class="line quiet">
                        {(!consumer.queues.is_empty()).then(|| view! { <span>"Reads " {queues(&page, &consumer)}</span> })}
                        {settings.map(|settings| view! { <span class="dot">{settings}</span> })}
                        {function.and_then(|function| function.modified_at).map(|at| view! { <span class="dot">{format!("updated {}", ui::ago(at))}</span> })}
                    </div>
                </div>
                {ui::ranges(&page, &RANGES, 3600).1}
            </div>
            <div class="notices">
                {report.as_ref().err().map(|error| ui::problem("Could not read the logs.", error))}
                {shown.and_then(|report| report.cut_short_at).map(|at| ui::notice("warn", view! { <p>"There is too much to read in full. The figures and invocations below are a sample: everything since " {ui::time(at)} ", and little before."</p> }))}
                {shown.and_then(|report| report.billed.clone()).map(|cost| ui::notice("", view! { <p>{cost}</p> }))}
                {offers_insights.then(|| page.form_on("insights", &at, "notice", &[("since", &since.to_string())], ask))}
            </div>
            {last_insights.filter(|insights| insights.since == since).map(|insights| figures::from_insights(&insights, function))}
            {shown.filter(|_| consumer.function.is_some()).map(|report| figures::from_logs(report, function))}
            {history.filter(|_| since > 300).map(|history| view! {
                <section>
                    {history.problem.as_ref().map(|error| ui::notice("", view! { <p>{format!("No metrics. {error}")}</p> }))}
                    <div class="charts">
                        {chart::chart("Calls", &history, &[0, 1, 2], chart::whole, None)}
                        {chart::chart("Concurrency", &history, &[3], chart::whole, limit)}
                        {shown.map(|report| figures::cold_chart(report))}
                    </div>
                    {shown.and_then(|report| figures::by_version(report))}
                </section>
            })}
            {report.as_ref().ok().map(|report| invocations::view(&page, report.as_deref(), since == 300))}
        }
        .into_any()
    }))
}
