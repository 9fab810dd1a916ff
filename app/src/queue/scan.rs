//! Starting a scan, and its progress.

use engine::{Engine, Freshness, QueuePage, ScanOptions};
use leptos::prelude::*;
use model::{Address, ScanProgress, words};

use crate::{
    action::{self, AppError},
    page::{Page, address},
    ui,
};

/// Above this, a scan's cost is stated first.
pub const LARGE: u64 = Engine::LARGE_SCAN;
const SAMPLE: u64 = 1000;

#[server(prefix = "/actions", endpoint = "scan")]
async fn scan(
    account: String,
    name: String,
    back: String,
    #[server(default)] live: bool,
    sample: Option<u64>,
) -> Result<String, AppError> {
    let page = action::page()?;
    page.engine()
        .scan(
            &page.actor,
            &address(&account, &name),
            ScanOptions { live, sample },
        )
        .await?;
    Ok(page.safe_return(&back))
}

#[server(prefix = "/actions", endpoint = "triage")]
async fn triage(account: String, name: String) -> Result<String, AppError> {
    let (page, queue) = (action::page()?, address(&account, &name));
    page.engine()
        .scan_if_needed(&page.actor, &queue, Freshness::Current, false)
        .await?;
    Ok(page.queue_link(&queue, "", &[]))
}

#[server(prefix = "/actions", endpoint = "scan_all")]
async fn scan_all(back: String) -> Result<String, AppError> {
    let page = action::page()?;
    page.engine().scan_for_search(&page.actor).await?;
    Ok(page.safe_return(&back))
}

pub fn progress(scan: &ScanProgress) -> AnyView {
    let text = match scan.waiting_for {
        Some(what) => format!("Waiting for {what}…"),
        None if scan.seen >= scan.expected => {
            format!(
                "Read {}. Making sure that there are no more…",
                words::count(scan.seen)
            )
        }
        None => format!(
            "Read {} of about {}…",
            words::count(scan.seen),
            words::count(scan.expected)
        ),
    };
    view! { <div class="state"><h2>"Scanning"</h2><progress max=scan.expected.max(1) value=scan.seen aria-label="Scan progress"></progress><p class="quiet">{text}</p></div> }.into_any()
}

/// A scan that needs no warning can start from a plain button.
pub fn is_simple(queue: &QueuePage) -> bool {
    queue.hazard.is_none() && queue.view.queue.depth.total() <= LARGE
}

pub fn form(page: &Page, at: &Address, live: bool, buttons: impl IntoView + 'static) -> AnyView {
    let back = page.with(&[("rescan", ""), ("page", ""), ("m", "")]);
    let fields = [
        ("account", at.account.as_deref().unwrap_or_default()),
        ("name", &at.name),
        ("back", &back),
        ("live", if live { "true" } else { "false" }),
    ];
    page.form("scan", "row", &fields, buttons)
}

/// What a scan would do, and the button.
pub fn invitation(page: &Page, at: &Address, queue: &QueuePage) -> AnyView {
    let total = queue.view.queue.depth.total();
    let cost = (total > LARGE).then(|| {
        format!(
            "That takes about {}, and {} of disk if they are 1 KB each. Meanwhile they count as in flight, which can briefly clear your alarm.",
            words::span(total.min(120_000) as i64 / 3000 + 4),
            words::bytes(total.min(120_000) * 1300)
        )
    });
    let buttons = view! {
        <button class="primary" data-key="s">{if queue.hazard.is_some() { "Read it anyway" } else { "Scan the queue" }}</button>
        {(total > LARGE || (queue.hazard.is_some() && total > SAMPLE)).then(|| view! { <button name="sample" value=SAMPLE>{format!("Scan a sample of {}", words::count(SAMPLE))}</button> })}
    };
    view! {
        <div class="state">
            <h2>{if total == 0 { "SQS counts no messages here".into() } else { format!("About {} to read", words::messages(total)) }}</h2>
            <p class="quiet">"A scan copies them all, so that you can search them and see why they failed. It moves and deletes nothing. " {cost}</p>
            {queue.hazard.clone().map(|hazard| ui::notice("warn", view! { <p>{hazard}</p> }))}
            {form(page, at, queue.hazard.is_some(), buttons)}
        </div>
    }
    .into_any()
}
