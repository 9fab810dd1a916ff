//! The first screen: what is failing, how much, since when, and what expires soonest.

pub mod search;

use engine::{AccountView, QueueView};
use leptos::prelude::*;
use model::{Address, DlqBasis, ErrorKind, Panel, Role, Snapshot, words};

use crate::{
    page::{Page, Reply, address},
    queue::{flow, scan::LARGE},
    shell::Refresh,
    ui::{self, chart::sparkline},
};

const PAGE_SIZE: usize = 2500;
const MOST_CARDS: usize = 12;
/// Of these, the first few that are open get a banner.
const RECENT_JOBS: usize = 50;
/// About a screenful, which the poller reads most often.
const ON_SCREEN: usize = 40;

type Row<'a> = (&'a Snapshot, &'a QueueView);

fn at((snapshot, view): Row) -> Address {
    address(&snapshot.account.name, &view.queue.name)
}

/// Each word must be in the name, or be a tag as `key=value`.
fn passes(filter: &str, (snapshot, view): Row) -> bool {
    filter
        .split_whitespace()
        .all(|word| match word.split_once('=') {
            Some((key, value)) => view
                .queue
                .tags
                .iter()
                .any(|(k, v)| k.to_lowercase() == key && v.to_lowercase().starts_with(value)),
            None => {
                view.queue.name.to_lowercase().contains(word)
                    || snapshot.account.name.to_lowercase() == word
            }
        })
}

pub fn expiry(view: &QueueView) -> Option<String> {
    view.expiry.map(|(at, exact)| {
        format!(
            "first expires {} {}",
            if exact { "in" } else { "within" },
            ui::until(at)
        )
    })
}

/// Marks counts that cannot pass for the present.
fn unread((snapshot, view): Row) -> Option<AnyView> {
    let age = view
        .queue
        .read_at
        .map(|at| format!("as of {}", ui::ago(at)));
    let problem = view
        .queue
        .problem
        .as_ref()
        .or(snapshot.problems.get(&Panel::Queues));
    match (problem, age) {
        (Some(problem), _) if problem.kind == ErrorKind::NotFound => {
            Some(ui::tag("bad", "deleted"))
        }
        (Some(_), Some(age)) => Some(ui::tag("bad", format!("could not read; {age}"))),
        (Some(_), None) => Some(ui::tag("bad", "could not read")),
        (None, Some(age)) if view.is_overdue() => Some(ui::tag("", age)),
        (None, _) => None,
    }
}

/// Says why counts are missing or old, which names any permission that is lacking.
pub fn unread_counts(account: &AccountView) -> Option<AnyView> {
    let problems = account
        .queues
        .iter()
        .filter_map(|view| view.queue.problem.as_ref());
    let failures: Vec<_> = problems
        .filter(|problem| problem.kind != ErrorKind::NotFound)
        .collect();
    let lead = format!(
        "Could not count {}.",
        words::plural(failures.len(), "queue")
    );
    Some(ui::problem(lead, failures.first()?))
}

fn names_in<'a>(account: &'a str, rows: &'a [Row]) -> impl Iterator<Item = &'a str> {
    let own = rows
        .iter()
        .filter(move |(snapshot, _)| snapshot.account.name == account);
    own.map(|(_, view)| view.queue.name.as_str())
}

fn card(page: &Page, row: Row) -> AnyView {
    let ((snapshot, view), at) = (row, at(row));
    let (queue, total) = (&view.queue, view.queue.depth.total());
    let growth = queue
        .change(3600)
        .filter(|(change, span)| *change > 0 && *span > 0)
        .map(|(change, span)| format!("▲ {} in {}", words::count(change), words::span(span)));
    let one_click = view.is_dlq()
        && (1..=LARGE).contains(&total)
        && page.may(Role::Reader, &at)
        && queue.redrive_policy.is_none()
        && view.links.triggers.is_empty();
    let notes = [
        view.mostly.as_ref().map(ToString::to_string),
        queue
            .last_grew_at()
            .filter(|_| view.is_dlq())
            .map(|at| format!("last grew {}", ui::ago(at))),
        expiry(view).filter(|_| {
            view.is_dlq()
                && view.verdict.is_none()
                && view
                    .expiry
                    .is_some_and(|(at, _)| (at - engine::now()).num_days() < 7)
        }),
        (view.in_custody > 0).then(|| format!("{} in custody", words::count(view.in_custody))),
    ];
    view! {
        <li class="card" id=ui::key("card", &at)>
            <div class="what">
                <div class="line">
                    <a class="name" href=page.queue_link(&at, "", &[("in", if total == 0 { "custody" } else { "" })])>{queue.name.clone()}</a>
                    {page.account_tag(&snapshot.account.name)}
                    {view.verdict.as_ref().map(|verdict| ui::tag(ui::tone(verdict.severity), &verdict.text))}
                    {unread(row)}
                </div>
                <div class="line quiet">{flow(page, snapshot, view)}{notes.into_iter().flatten().map(|note| view! { <span class="dot">{note}</span> }).collect_view()}</div>
            </div>
            <div class="trend">{sparkline(&queue.recent)}</div>
            <div class="amount"><b>{queue.read_at.map(|_| words::count(total))}</b><small>{growth}</small></div>
            {match one_click {
                true => page.form_on("triage", &at, "", &[], view! { <button aria-label=format!("Triage {}", queue.name)>"Triage"</button> }),
                false => view! { <a class="button" href=page.queue_link(&at, "", &[]) aria-label=format!("Open {}", queue.name)>"Open"</a> }.into_any(),
            }}
        </li>
    }
    .into_any()
}

fn table_row(page: &Page, row: Row) -> AnyView {
    let ((snapshot, view), at) = (row, at(row));
    let (queue, account) = (&view.queue, &snapshot.account.name);
    let count = |n: u64| view! { <td class=if n == 0 { "n zero" } else { "n" }>{queue.read_at.map_or(if queue.problem.is_some() { "?" } else { "…" }.into(), |_| words::count(n))}</td> };
    let dlq = queue.dlq_name().map(|name| {
        let depth = snapshot.queues.get(name).map(|dlq| dlq.depth.total()).filter(|depth| *depth > 0);
        view! { <a href=page.queue_link(&address(account, name), "", &[])>{name.to_owned()}</a>" "{depth.map(|depth| ui::tag("bad", words::count(depth)))} }
    });
    let consumer = |name: &str| view! { <a class="item" href=page.consumer_link(&address(account, name), &[])>{name.to_owned()}</a> };
    let consumers = view
        .links
        .triggers
        .iter()
        .map(|trigger| trigger.function())
        .chain(view.links.worker_logs.iter().map(String::as_str));
    let tags = [
        page.account_tag(account),
        view.links.dlq_basis.map(|basis| {
            ui::tag(
                "",
                if basis == DlqBasis::Name {
                    "DLQ, by its name"
                } else {
                    "DLQ"
                },
            )
        }),
        view.acknowledged
            .as_ref()
            .map(|_| ui::tag("", "acknowledged")),
        unread(row),
    ];
    view! {
        <tr id=ui::key("queue", &at)>
            <th scope="row"><a href=page.queue_link(&at, "", &[])>{queue.name.clone()}</a>{tags.into_iter().flatten().collect_view()}</th>
            {count(queue.depth.visible)}{count(queue.depth.in_flight)}{count(queue.depth.delayed)}
            <td class="n">{queue.oldest_since.map(|since| words::span((engine::now() - since).num_seconds()))}</td>
            <td>{sparkline(&queue.recent)}</td>
            <td>{dlq}{view.links.sources.first().map(|source| view! { <span class="quiet">{format!("for {source}{}", if view.links.sources.len() > 1 { " and others" } else { "" })}</span> })}</td>
            <td>{consumers.map(consumer).collect_view()}</td>
        </tr>
    }
    .into_any()
}

fn problems(page: &Page, accounts: &[AccountView]) -> Vec<AnyView> {
    let of_account = |AccountView { snapshot, .. }: &AccountView| {
        let place = if page.has_many_accounts() {
            format!(" in {}", snapshot.account.name)
        } else {
            String::new()
        };
        let stale = snapshot
            .listed_at
            .map(|at| format!(" What is shown is from {}.", ui::ago(at)))
            .unwrap_or_default();
        let dark = |(panel, error): (&Panel, &model::Error)| view! { <li>{format!("No {panel}{place}. {error}")}</li> };
        match snapshot.listing_problem() {
            Some(error) => Some(ui::problem(
                format!("Could not read the queues{place}.{stale}"),
                error,
            )),
            None if snapshot.problems.is_empty() => None,
            None => {
                let names = snapshot
                    .problems
                    .keys()
                    .map(ToString::to_string)
                    .collect::<Vec<_>>()
                    .join(", ");
                Some(ui::notice(
                    "",
                    view! { <details><summary>{format!("Could not read{place}: {names}")}</summary><ul>{snapshot.problems.iter().map(dark).collect_view()}</ul></details> },
                ))
            }
        }
    };
    let unlisted = accounts.iter().filter_map(of_account);
    unlisted
        .chain(accounts.iter().filter_map(unread_counts))
        .collect()
}

pub async fn page(page: Page) -> Reply {
    let (accounts, filter) = (
        page.engine().overview(&page.actor).await?,
        page.param("q").to_lowercase(),
    );
    let jobs = page.engine().jobs(&page.actor, 0, RECENT_JOBS).await?;
    let all: Vec<Row> = accounts
        .iter()
        .flat_map(|account| account.queues.iter().map(|view| (&*account.snapshot, view)))
        .collect();
    let rows: Vec<Row> = all
        .iter()
        .copied()
        .filter(|row| passes(&filter, *row))
        .collect();
    let mut urgent: Vec<Row> = rows
        .iter()
        .copied()
        .filter(|(_, view)| view.needs_attention())
        .collect();
    urgent.sort_by_key(|(_, view)| std::cmp::Reverse(view.urgency()));
    let shown: Vec<Row> = rows
        .iter()
        .copied()
        .skip(page.offset(PAGE_SIZE))
        .take(PAGE_SIZE)
        .collect();
    for AccountView { snapshot, .. } in &accounts {
        let account = &snapshot.account.name;
        let cards = names_in(account, &urgent).take(MOST_CARDS);
        let first_rows = names_in(account, &shown[..shown.len().min(ON_SCREEN)]);
        page.engine().mark_viewed(account, cards.chain(first_rows));
        page.engine()
            .mark_listed(account, names_in(account, &shown));
    }
    let snapshots = || accounts.iter().map(|account| &account.snapshot);
    let failed = snapshots().any(|snapshot| snapshot.listing_problem().is_some())
        || all.iter().any(|(_, view)| view.queue.problem.is_some());
    // A tag filter hides the queues that have yet to be read.
    let listing = snapshots().any(|snapshot| {
        let is_awaited = snapshot.listed_at.is_none()
            || snapshot.queues.values().any(|queue| queue.is_awaited());
        is_awaited && snapshot.listing_problem().is_none()
    });
    // Only the wiring says which queues are functions' and subscriptions' DLQs.
    let is_unwired = snapshots().any(|snapshot| snapshot.wired_at.is_none());
    let is_behind = is_unwired || shown.iter().any(|(_, view)| view.is_overdue());
    let reading = listing || (is_behind && !failed);
    let counted = shown.iter().filter(|(_, view)| {
        view.queue
            .problem
            .as_ref()
            .is_none_or(|problem| problem.kind != ErrorKind::NotFound)
    });
    let oldest = counted.filter_map(|(_, view)| view.queue.read_at).min();
    Ok(page.as_of(oldest).render("Overview", Refresh::busy_if(reading), || {
        let attention = match () {
            _ if !urgent.is_empty() => view! {
                <ul class="cards">{urgent.iter().take(MOST_CARDS).map(|row| card(&page, *row)).collect_view()}</ul>
                {(urgent.len() > MOST_CARDS).then(|| view! { <p class="quiet">{format!("And {} more, at the top of the list below.", urgent.len() - MOST_CARDS)}</p> })}
            }
            .into_any(),
            _ if reading => ui::notice("", "Reading the queues…"),
            _ if failed => ui::notice("warn", "Not known: some queues could not be read."),
            _ if !filter.is_empty() => ui::notice("", "Nothing, among the queues that match the filter."),
            _ => ui::notice("good", "Nothing. No DLQ has unacknowledged messages, and no backlog is growing."),
        };
        let list = match () {
            _ if !shown.is_empty() => {
                let headings = ["Queue", ">Waiting", ">In flight", ">Delayed", ">Oldest", "Last hour", "DLQ", "Consumer"];
                ui::table("Queues", &headings, shown.iter().map(|row| table_row(&page, *row)).collect())
            }
            _ => ui::empty("No queue matches", "The filter looks at names, and at tags written as key=value."),
        };
        let body = match all.is_empty() {
            true if listing => ui::loading("Asking AWS for the queues…"),
            true if failed => ui::empty("No queues to show yet", "Nixie keeps trying, and this page fills in once AWS answers."),
            true => ui::empty("There are no queues here", "This account and region have none that you may see. Check AWS_REGION and AWS_PROFILE."),
            false => view! {
                <section><h2>"Needs attention"</h2>{attention}</section>
                <section>
                    <div class="bar">
                        <h2>"All queues " <span class="quiet">{words::count(rows.len())}</span></h2>
                        {ui::filter(&page, "Filter the queues", "Filter by name, or by tag: team=payments")}
                    </div>
                    {list}
                    {ui::pager(&page, PAGE_SIZE, shown.len(), Some(rows.len() as u64))}
                    <p class="quiet small">"SQS's counts are approximate, and can trail by a minute."</p>
                </section>
            }
            .into_any(),
        };
        view! { <h1 class="unseen">"Overview"</h1><div class="notices">{problems(&page, &accounts)}{crate::jobs::banners(&page, &jobs)}</div>{body} }.into_any()
    }))
}
