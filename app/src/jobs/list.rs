//! Every job, and the audit trail.

use leptos::prelude::*;
use model::{AuditEntry, Job, words};

use super::{PAGE_SIZE, state};
use crate::{
    page::{Page, Reply, address},
    shell::Refresh,
    ui,
};

fn heading(page: &Page) -> AnyView {
    let tabs = [("Jobs", "/jobs"), ("Audit trail", "/audit")]
        .map(|(label, path)| (label.into(), page.link(path, &[]), page.path() == path));
    view! { <h1>"Who did what"</h1>{ui::tabs("tabs", "Jobs and the audit trail", tabs.into())} }
        .into_any()
}

fn queue(page: &Page, account: &str, name: &str) -> Option<AnyView> {
    let account_tag = page.account_tag(account);
    (name != "*").then(|| {
        view! { <a href=page.queue_link(&address(account, name), "", &[])>{name.to_owned()}</a>{account_tag} }
            .into_any()
    })
}

pub async fn page(page: Page) -> Reply {
    let jobs = page
        .engine()
        .jobs(&page.actor, page.offset(PAGE_SIZE), PAGE_SIZE)
        .await?;
    let row = |job: &Job| {
        let count = |n: u64| view! { <td class=if n == 0 { "n zero" } else { "n" }>{job.kind.has_items().then(|| words::count(n))}</td> };
        view! {
            <tr id=ui::key("job", job.id.0)>
                <td class="n quiet">{job.id.to_string()}</td>
                <th scope="row"><a href=page.job_link(job.id)>{job.title()}</a></th>
                <td>{state(job)}</td>
                {count(job.counts.done)}{count(job.total() - job.counts.done)}
                <td>{queue(&page, &job.account, &job.queue)}</td>
                <td>{job.author.clone()}</td>
                <td>{job.started_at.map(ui::time)}</td>
            </tr>
        }
        .into_any()
    };
    Ok(page.render("Jobs", Refresh::Live, || {
        let list = match jobs.is_empty() {
            true => ui::empty(
                "No jobs yet",
                "Every redrive, delete or other change becomes a job here, with a lasting result for each message.",
            ),
            false => ui::table(
                "Jobs",
                &[">Job", "What", "State", ">Done", ">Not done", "Queue", "By", "Started"],
                jobs.iter().map(row).collect(),
            ),
        };
        view! { {heading(&page)}<section>{list}{ui::pager(&page, PAGE_SIZE, jobs.len(), None)}</section> }.into_any()
    }))
}

pub async fn audit_page(page: Page) -> Reply {
    let entries = page
        .engine()
        .audit_trail(
            &page.actor,
            page.param("q"),
            page.offset(PAGE_SIZE),
            PAGE_SIZE,
        )
        .await?;
    let row = |entry: &AuditEntry| {
        view! {
            <tr>
                <td>{ui::time_with(entry.at, "ds")}</td>
                <td>{entry.actor.clone()}</td>
                <td>{entry.action.replace('_', " ")}</td>
                <td>{queue(&page, &entry.account, &entry.queue)}</td>
                <td class="prose">{entry.job.map(|job| view! { <a href=page.job_link(job)>{format!("Job {job}")}</a>" " })}{entry.result.clone()}</td>
            </tr>
        }
        .into_any()
    };
    Ok(page.render("Audit trail", Refresh::Live, || {
        let list = match entries.is_empty() {
            true => ui::empty("Nothing on record matches", "Each scan, export and change is recorded here."),
            false => ui::table("Audit trail", &["When", "Who", "What", "Queue", "Result"], entries.iter().map(row).collect()),
        };
        view! { {heading(&page)}<section>{ui::filter(&page, "Search the audit trail", "Search by person, action, queue or job")}{list}{ui::pager(&page, PAGE_SIZE, entries.len(), None)}</section> }.into_any()
    }))
}
