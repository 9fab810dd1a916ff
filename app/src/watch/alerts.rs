//! Alerts that are firing or have ended, and the rules behind them.

use std::time::Duration;

use leptos::prelude::*;
use model::{Alert, AlertRule, Panel, Role, words};

use crate::{
    action::{self, AppError},
    page::{Page, Reply, address},
    shell::Refresh,
    ui,
};

/// Zero hours lifts the silence.
#[server(prefix = "/actions", endpoint = "silence")]
async fn silence(
    account: String,
    #[server(default)] name: String,
    back: String,
    rule: AlertRule,
    hours: u16,
) -> Result<String, AppError> {
    let page = action::page()?;
    page.engine()
        .silence(
            &page.actor,
            &address(&account, &name),
            rule,
            (hours > 0).then(|| Duration::from_hours(hours.into())),
        )
        .await?;
    Ok(page.safe_return(&back))
}

#[server(prefix = "/actions", endpoint = "test_alert")]
async fn test_alert() -> Result<String, AppError> {
    let page = action::page()?;
    page.engine().send_test_notice(&page.actor).await?;
    Ok(page.link("/alerts", &[("tested", "1")]))
}

fn row(page: &Page, alert: &Alert) -> AnyView {
    let at = address(&alert.account, &alert.resource);
    let link = match alert.rule {
        AlertRule::AwsUnreachable => page.link("/status", &[]),
        AlertRule::ErrorRate | AlertRule::ColdStarts => page.consumer_link(&at, &[]),
        _ => page.queue_link(&at, "", &[]),
    };
    let button = |hours: u16, label: &'static str| view! { <button name="hours" value=hours>{label}</button> };
    let silenced = alert.silenced.as_ref().and_then(|hush| {
        Some(format!(
            "by {}, for {}",
            hush.author,
            ui::until(hush.until?)
        ))
    });
    let buttons = if silenced.is_some() {
        vec![button(0, "Lift")]
    } else {
        vec![button(1, "1 h"), button(24, "1 day")]
    };
    view! {
        <tr id=ui::key("alert", (alert.rule, &at, alert.started_at))>
            <td>{if alert.ended_at.is_some() { ui::tag("", "Ended") } else { ui::tag("bad", "Firing") }}</td>
            <td class="prose"><a href=link>{alert.text.clone()}</a>{page.account_tag(&alert.account)}</td>
            <td>{ui::time(alert.started_at)}{alert.ended_at.map(|at| view! { " to " {ui::time(at)} })}</td>
            <td><div class="row">{silenced}{page.may(Role::Operator, &at).then(|| page.form_on("silence", &at, "row", &[("rule", alert.rule.into())], buttons))}</div></td>
        </tr>
    }
    .into_any()
}

/// What keeps rules from being checked. Their alerts neither start nor end meanwhile.
fn blind_spots(account: &engine::AccountView) -> impl Iterator<Item = AnyView> {
    let snapshot = &account.snapshot;
    let name = &snapshot.account.name;
    let unlisted = snapshot
        .listing_problem()
        .map(|error| ui::problem(format!("The queues of {name} cannot be checked."), error));
    let unmeasured = snapshot.problems.get(&Panel::Metrics).map(|error| {
        ui::problem(
            format!("Ages and error rates in {name} cannot be checked."),
            error,
        )
    });
    [
        unlisted,
        crate::overview::unread_counts(account),
        unmeasured,
    ]
    .into_iter()
    .flatten()
}

pub async fn page(page: Page) -> Reply {
    let (alerts, (undelivered, why), config) = (
        page.engine().alerts(&page.actor).await?,
        page.engine().undelivered().await?,
        &page.engine().config.alerts,
    );
    let accounts = page.engine().overview(&page.actor).await?;
    let span = |length: Duration| words::span(length.as_secs() as i64);
    let rules = [
        (
            AlertRule::DlqGrowing,
            "A DLQ gains messages. It ends when the DLQ is empty, is acknowledged, or has not grown for 30 minutes."
                .into(),
        ),
        (AlertRule::NewCause, "A scan finds a cause that the DLQ did not have before.".into()),
        (
            AlertRule::NearExpiry,
            format!("Messages are past half their retention, and expire within {}.", span(config.expiry_within)),
        ),
        (
            AlertRule::BacklogAging,
            format!("A queue's oldest message has waited over {}.", span(config.backlog_older_than)),
        ),
        (
            AlertRule::ErrorRate,
            format!("At least {}% of a busy consumer's invocations failed in 15 minutes.", config.error_percent),
        ),
        (
            AlertRule::ColdStarts,
            config
                .cold_start_percent
                .map_or("Cold starts pass a share. Set alerts.cold_start_percent to turn it on.".into(), |most| {
                    format!("Over {most}% of invocations are cold starts.")
                }),
        ),
        (AlertRule::AwsUnreachable, "Nixie has not been able to read an account for two minutes.".into()),
    ];
    Ok(page.render("Alerts", Refresh::Live, || {
        let rule = |(rule, when): (AlertRule, String)| {
            let is_on = !config.off.contains(&rule) && (rule != AlertRule::ColdStarts || config.cold_start_percent.is_some());
            view! { <tr><th scope="row"><code>{rule.to_string()}</code></th><td>{if is_on { ui::tag("good", "On") } else { ui::tag("", "Off") }}</td><td class="prose">{when}</td></tr> }.into_any()
        };
        let hooks = match config.webhooks.len() {
            0 => "Alerts show only here. To have them posted to Slack or any webhook, set alerts.webhooks in the configuration.".into(),
            count => format!("Alerts are posted to {}, with no payloads.", words::plural(count, "webhook")),
        };
        let can_test = !config.webhooks.is_empty() && page.may(Role::Operator, &"*".into());
        view! {
            <h1>"Alerts"</h1>
            <div class="notices">
                {accounts.iter().flat_map(blind_spots).collect_view()}
                {ui::notice("", view! { <p>{hooks}</p>{can_test.then(|| page.form("test_alert", "", &[], view! { <button>"Send a test"</button> }))} })}
                {(!page.param("tested").is_empty()).then(|| ui::notice("good", "The test was delivered."))}
                {why.map(|why| ui::notice("bad", format!("{} could not be delivered, and will be tried again: {why}.", words::plural(undelivered, "notice"))))}
            </div>
            <section>{match alerts.is_empty() {
                true => ui::empty("No alerts", "Nothing has fired in the last two weeks."),
                false => ui::table("Alerts", &["State", "Alert", "When", "Silence"], alerts.iter().take(100).map(|alert| row(&page, alert)).collect()),
            }}</section>
            <section><h2>"Rules"</h2>{ui::table("Rules", &["Rule", "State", "Fires when"], rules.into_iter().map(rule).collect())}</section>
        }
        .into_any()
    }))
}
