//! A job's page: its preview until it is confirmed, and then its progress and results.

mod actions;
mod limits;
pub mod list;
mod outcome;
pub mod preview;

use axum::extract::Path;
use leptos::prelude::*;
use model::{Fate, Item, ItemState, Job, JobState, Kind, Role, words};

use crate::{
    page::{Page, Reply},
    shell::Refresh,
    ui,
};

const PAGE_SIZE: usize = 50;

pub fn state(job: &Job) -> AnyView {
    let whole = job.counts.failed + job.counts.not_found == 0 && job.complete;
    match job.state {
        JobState::Preview => ui::tag("", "Preview"),
        JobState::Running => ui::tag(
            "info",
            if job.cancelling {
                "Stopping"
            } else {
                "Running"
            },
        ),
        JobState::Trying => ui::tag("info", "Trying a sample"),
        JobState::Paused => ui::tag("warn", "Paused"),
        JobState::Interrupted => ui::tag("warn", "Interrupted"),
        JobState::Cancelled => ui::tag("", "Cancelled"),
        JobState::Failed => ui::tag("bad", "Failed"),
        JobState::Finished if job.counts.came_back >= job.counts.done.max(1) => {
            ui::tag("bad", "All came back")
        }
        JobState::Finished if job.counts.came_back > 0 => ui::tag("warn", "Some came back"),
        JobState::Finished if whole => ui::tag("good", "Done"),
        JobState::Finished => ui::tag(
            "warn",
            if job.counts.done == 0 {
                "None done"
            } else {
                "Done in part"
            },
        ),
    }
}

/// For the first few of these that are open.
pub fn banners(page: &Page, jobs: &[Job]) -> Vec<AnyView> {
    jobs.iter()
        .filter(|job| job.is_open())
        .take(3)
        .map(|job| banner(page, job))
        .collect()
}

fn banner(page: &Page, job: &Job) -> AnyView {
    let tone = if matches!(job.state, JobState::Paused | JobState::Interrupted) {
        "warn"
    } else {
        "info"
    };
    let text = format!("{}, by {}", job.title(), job.author);
    ui::notice(
        tone,
        view! { <p>{state(job)}" "<a href=page.job_link(job.id)>{text}</a>{page.account_tag(&job.account)}</p> },
    )
}

fn item_row(page: &Page, job: &Job, item: &Item) -> AnyView {
    let running = job.state == JobState::Running;
    let result = match item.state {
        ItemState::Done => ui::tag("good", "Done"),
        ItemState::Waiting => ui::tag("", if running { "Waiting" } else { "Not started" }),
        ItemState::NotFound => ui::tag("warn", "Not found"),
        ItemState::Failed => ui::tag("bad", "Failed"),
        _ if running => ui::tag("info", "Under way"),
        ItemState::Sent => ui::tag("warn", "Sent, not deleted"),
        ItemState::Sending => ui::tag("warn", "May have been sent"),
        ItemState::Removing => ui::tag("warn", "May have been deleted"),
    };
    let place = match (item.state, job.kind) {
        (ItemState::Done, Kind::Redrive | Kind::Delete) => Some("archive"),
        (ItemState::Done, Kind::Take) => Some("custody"),
        (ItemState::Waiting | ItemState::Failed, _) if job.kind.selects() => {
            Some(job.request.from.into())
        }
        _ => None,
    };
    let link = |place: &str, id: &str| {
        page.queue_link(
            &job.address(),
            "",
            &[("in", place), ("q", &format!("id:{id}"))],
        )
    };
    let fate = item.fate.map(|fate| match fate {
        Fate::Processed => ui::tag("good", "Processed"),
        Fate::CameBack => {
            view! { <a class="tag bad" href=link("queue", item.new_id.as_deref().unwrap_or_default())>"Came back"</a> }
                .into_any()
        }
    });
    view! {
        <tr>
            <td><a href=place.map(|place| link(place, &item.id))><code>{item.id.clone()}</code></a></td>
            <td>{result}{fate}{item.maybe_duplicated.then(|| ui::tag("warn", "Maybe twice"))}</td>
            <td class="prose">
                {item.detail.clone().map(|detail| view! { <div>{detail}</div> })}
                {item.new_id.clone().map(|id| view! { <span class="quiet">{format!("To {} as ", words::target(item.target.as_deref().unwrap_or_default()))}<code>{id}</code></span> })}
            </td>
        </tr>
    }
    .into_any()
}

fn controls(page: &Page, job: &Job) -> AnyView {
    let id = job.id.to_string();
    let button = |action: &str, class: &'static str, label: String| {
        page.form(
            action,
            "",
            &[("job", &id)],
            view! { <button class=class>{label}</button> },
        )
    };
    let rest = if job.preview.drains {
        "the rest".into()
    } else {
        format!("the other {}", words::count(job.counts.remaining))
    };
    let resume = match job.state {
        JobState::Trying if !job.has_sent_sample() => {
            button("resume", "", "Try the sample again".into())
        }
        JobState::Trying => button(
            "resume",
            if job.counts.done > 0 && job.counts.processed == job.counts.done {
                "primary"
            } else {
                ""
            },
            format!("Continue with {rest}"),
        ),
        JobState::Paused => button("resume", "", "Continue anyway".into()),
        JobState::Cancelled if job.counts.came_back > 0 => {
            button("resume", "", format!("Continue anyway with {rest}"))
        }
        JobState::Cancelled if job.has_sent_sample() => {
            button("resume", "", format!("Continue with {rest}"))
        }
        JobState::Finished
            if job.preview.unrouted > 0 && job.preview.unrouted == job.counts.failed =>
        {
            let fields = [("job", &*id), ("act", job.kind.into())];
            page.form(
                "preview",
                "",
                &fields,
                view! { <button>"Name a destination for the rest…"</button> },
            )
        }
        JobState::Finished => button("resume", "", "Try the rest again".into()),
        _ => button("resume", "primary", "Resume".into()),
    };
    let rate = view! { <input name="rate" value=job.rate.to_string() size="5" required pattern=" *([1-9][0-9]*|max) *" title="A number, or max" aria-label="Messages a second, or max"/><span class="quiet">"a second"</span><button>"Set the rate"</button> };
    let backlog = view! {
        <input name="limit" value=job.max_backlog size="7" inputmode="numeric" pattern=" *[0-9]* *" title="A number, or nothing for no limit" placeholder="No limit" aria-label="The backlog at which it waits"/>
        <button>"Set the backlog limit"</button>
    };
    let is_sending = job.state == JobState::Running && job.kind.sends();
    let custody = page.queue_link(&job.address(), "", &[("in", "custody")]);
    view! {
        <div class="row">
            {job.can_resume().then_some(resume)}
            {is_sending.then(|| page.form("rate", "row", &[("job", &id)], rate))}
            {(is_sending && job.kind == Kind::Redrive).then(|| page.form("backlog", "row", &[("job", &id)], backlog))}
            {(job.kind == Kind::Take && job.counts.done > 0).then(|| view! { <a class="button" href=custody>"See them in custody"</a> })}
            {job.is_open().then(|| button("cancel", "", "Stop the job".into()))}
            {job.can_restore().then(|| crate::queue::job_button(page, &job.address(), "restore:all", &[("q", &format!("job:{id}"))], "Restore these messages…"))}
        </div>
    }
    .into_any()
}

pub async fn page(page: Page, Path(id): Path<String>) -> Reply {
    let job = page.engine().job(&page.actor, id.parse()?).await?;
    if job.state == JobState::Preview {
        return preview::page(&page, &job).await;
    }
    let (troubled, counts, at) = (
        !page.param("troubled").is_empty(),
        job.counts,
        job.address(),
    );
    let lists = job.kind.has_items() && page.may(Role::Reader, &at);
    let items = if lists {
        page.engine()
            .job_items(
                &page.actor,
                job.id,
                troubled,
                page.offset(PAGE_SIZE),
                PAGE_SIZE,
            )
            .await?
    } else {
        Vec::new()
    };
    let waiting =
        job.state == JobState::Running || (job.state == JobState::Trying && job.status.is_none());
    Ok(page.render(&format!("Job {}", job.id), Refresh::busy_if(waiting), || {
        let tabs = [("Every message", ""), ("Those that need a look", "1")].map(|(label, value)| (label.into(), page.with(&[("troubled", value), ("page", "")]), troubled != value.is_empty()));
        let time_left = job.rate.0.filter(|_| job.state == JobState::Running && counts.remaining > 0).map(|rate| format!("; about {} to go", words::span(counts.remaining.div_ceil(rate.get().into()) as i64)));
        let status = job.status.clone().or_else(|| match job.state {
            JobState::Interrupted if !job.can_resume() => Some("It stopped before Nixie saw the result. The queue's page shows how things stand.".into()),
            JobState::Interrupted => Some("It stopped before the end. No message is lost, and resuming goes on from where it was.".into()),
            JobState::Trying => Some("The sample is sent. Nixie is watching the consumer's logs and the DLQ for it.".into()),
            JobState::Finished if job.preview.partial => Some("The messages were chosen from a partial scan, so more may match.".into()),
            _ => None,
        });
        view! {
            <div class="head">
                <div class="what">
                    <div class="line"><h1>{job.title()}</h1>{state(&job)}{page.account_tag(&job.account)}</div>
                    <div class="line quiet">
                        <span>{format!("Job {} on ", job.id)}<a href=page.queue_link(&at, "", &[])>{job.queue.clone()}</a></span>
                        <span class="dot">{format!("by {}, ", job.author)}{job.started_at.map(ui::time)}</span>
                        {(!job.edits.is_empty()).then(|| view! { <span class="dot">{format!("Edits: {}", job.edits.join(", "))}</span> })}
                        {job.reason.clone().map(|reason| view! { <span class="dot">{format!("“{reason}”")}</span> })}
                    </div>
                </div>
                {page.may(Role::Operator, &at).then(|| controls(&page, &job))}
            </div>
            <div class="notices">
                {job.error.as_ref().map(|error| ui::problem("", error))}
                {status.map(|status| ui::notice(if job.state == JobState::Paused || counts.came_back > 0 { "warn" } else { "info" }, view! { <p>{ui::prose(&status)}</p> }))}
            </div>
            {job.kind.has_items().then(|| view! {
                <section>
                    <progress max=job.total().max(1) value=counts.done aria-label="Job progress"></progress>
                    <div class="figures">
                        {ui::figure("Done", words::count(counts.done), format!("of {}{}", words::count(job.total()), time_left.unwrap_or_default()))}
                        {ui::figure("Failed", words::count(counts.failed), "still where they were")}
                        {ui::figure("Not found", words::count(counts.not_found), "gone, or out of reach")}
                        {ui::figure("Maybe duplicated", words::count(counts.maybe_duplicated), "sent twice, or still queued")}
                    </div>
                </section>
            })}
            <outcome::DidItWork job=job.clone()/>
            {lists.then(|| view! {
                <section>
                    <div class="bar"><h2>"Results"</h2>{ui::tabs("segments", "Which results", tabs.into())}</div>
                    {match items.is_empty() {
                        true => ui::empty("None", if troubled { "No message has failed, come back or been left in doubt." } else { "No message has been handled." }),
                        false => ui::table("Results", &["Message", "Result", "Detail"], items.iter().map(|item| item_row(&page, &job, item)).collect()),
                    }}
                    {ui::pager(&page, PAGE_SIZE, items.len(), None)}
                </section>
            })}
        }
        .into_any()
    }))
}
