//! Findings about the configuration.

use std::{collections::HashMap, time::Duration};

use leptos::prelude::*;
use model::{Finding, Role, Severity, words};

use crate::{
    action::{self, AppError},
    page::{Page, Reply, address},
    shell::Refresh,
    ui,
};

const PAGE_SIZE: usize = 50;

#[server(prefix = "/actions", endpoint = "mute")]
async fn mute(
    account: String,
    name: String,
    back: String,
    rule: String,
    reason: Option<String>,
    #[server(default)] lift: bool,
) -> Result<String, AppError> {
    let page = action::page()?;
    page.engine()
        .mute(
            &page.actor,
            &address(&account, &name),
            &rule,
            (!lift).then(|| reason.unwrap_or_default()),
        )
        .await?;
    Ok(page.safe_return(&back))
}

#[server(prefix = "/actions", endpoint = "check_again")]
async fn check_again(back: String) -> Result<String, AppError> {
    let page = action::page()?;
    page.engine().check_again(&page.actor).await;
    Ok(page.safe_return(&back))
}

fn finding(page: &Page, finding: &Finding, id: String) -> AnyView {
    let at = address(&finding.account, &finding.resource);
    let link = (finding.resource != "*").then(|| {
        if finding.is_queue {
            page.queue_link(&at, "", &[("view", "details")])
        } else {
            page.consumer_link(&at, &[])
        }
    });
    let label = ["Error", "Warning", "Advice", "Not run"][finding.severity as usize];
    let muting = (finding.severity != Severity::NotRun && page.may(Role::Operator, &at)).then(|| match finding.muted {
        Some(_) => page.form_on("mute", &at, "", &[("rule", finding.rule), ("lift", "true")], view! { <button>"Unmute"</button> }),
        None => {
            let form = page.form_on("mute", &at, "row", &[("rule", finding.rule)], view! { <input name="reason" required placeholder="Why it is fine" aria-label="Reason"/><button>"Mute it"</button> });
            view! { <details class="menu"><summary class="button">"Mute"</summary><div>{form}</div></details> }.into_any()
        }
    });
    view! {
        <li class="finding" id=id>
            <div class="bar">
                <div class="line">
                    {ui::tag(if finding.muted.is_some() { "" } else { ui::tone(finding.severity) }, label)}
                    {link.map(|link| view! { <a class="name" href=link>{finding.resource.clone()}</a> })}
                    <code class="quiet">{finding.rule}</code>
                    {page.account_tag(&finding.account)}
                </div>
                {muting}
            </div>
            <p>{finding.message.clone()}</p>
            {finding.muted.as_ref().map(|hush| view! { <p class="quiet">{format!("Muted by {}: {}", hush.author, hush.reason)}</p> })}
            {finding.fix.clone().filter(|_| finding.muted.is_none()).map(|fix| view! { <details><summary>"The fix"</summary><pre>{fix.clone()}</pre>{ui::copy("Copy the command", fix)}</details> })}
        </li>
    }
    .into_any()
}

fn cards(page: &Page, findings: &[Finding]) -> Vec<AnyView> {
    // One rule can find several things on one resource.
    let mut seen = HashMap::<_, usize>::new();
    let mut cards = Vec::new();
    for each in findings.iter().skip(page.offset(PAGE_SIZE)).take(PAGE_SIZE) {
        let subject = (&each.account, &each.resource, each.rule);
        let nth = seen.entry(subject).or_default();
        *nth += 1;
        cards.push(finding(page, each, ui::key("finding", (subject, *nth))));
    }
    cards
}

pub async fn page(page: Page) -> Reply {
    let engine = page.engine();
    for snapshot in engine.snapshots(&page.actor) {
        engine.mark_listed(
            &snapshot.account.name,
            snapshot.queues.keys().map(String::as_str),
        );
    }
    let mut checks = engine
        .checks(&page.actor, Duration::from_millis(300))
        .await?;
    let filter = page.param("q").to_lowercase();
    checks.findings.retain(|finding| {
        finding.resource.to_lowercase().contains(&filter)
            || finding.rule.contains(&filter)
            || finding.message.to_lowercase().contains(&filter)
    });
    Ok(page.as_of(checks.read_at).render("Checks", Refresh::busy_if(checks.running), || {
        let body = match &checks.findings[..] {
            [] if checks.running => ui::loading("Checking queues, triggers, policies, alarms and logs…"),
            [] => ui::empty(
                "No findings",
                if filter.is_empty() { "Every check ran, and passed." } else { "None matches the filter." },
            ),
            all => {
                let count = |severity| {
                    all.iter().filter(|finding| finding.severity == severity && finding.muted.is_none()).count()
                };
                let shown = cards(&page, all);
                let pager = ui::pager(&page, PAGE_SIZE, shown.len(), Some(all.len() as u64));
                let totals = format!(
                    "{}, {}, {} not run.",
                    words::plural(count(Severity::Error), "error"),
                    words::plural(count(Severity::Warning), "warning"),
                    count(Severity::NotRun)
                );
                let unfinished = checks.running.then_some(" More checks are still running.");
                view! { <p class="quiet">{totals}{unfinished}</p><ul class="cards">{shown}</ul>{pager} }.into_any()
            }
        };
        view! {
            <div class="bar">
                <h1>"Checks"</h1>
                {ui::filter(&page, "Filter the findings", "Filter by queue, function or rule")}
                {page.form("check_again", "", &[("back", &page.with(&[]))], view! { <button>"Check again"</button> })}
            </div>
            {body}
        }
        .into_any()
    }))
}
