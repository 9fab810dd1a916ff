//! Go to anything: queues, functions and jobs by name, and messages in every scanned DLQ.

use std::{collections::BTreeMap, time::Duration};

use axum::response::{IntoResponse, Redirect};
use leptos::prelude::*;
use model::{Address, Answer, Hit, Hits, HitsWanted, Place, Search, Unsearched, words};

use crate::{
    page::{Page, Reply, address},
    shell::Refresh,
    triage::query,
    ui,
};

const MOST_NAMES: usize = 12;
const MOST_HITS: usize = 5;
const MOST_CONSUMERS: usize = 40;
const MESSAGE_ID_LENGTH: usize = 36;

/// A queue, function or job that the text names.
struct Named {
    kind: String,
    name: String,
    link: String,
    is_exact: bool,
}

async fn named(page: &Page, text: &str) -> model::Result<Vec<Named>> {
    let engine = page.engine();
    let entry = |kind: &str, at: &Address, link: String| Named {
        kind: match &at.account {
            Some(account) if page.has_many_accounts() => format!("{kind} in {account}"),
            _ => kind.into(),
        },
        name: at.name.clone(),
        link,
        is_exact: at.name.eq_ignore_ascii_case(text),
    };
    let mut found = Vec::new();
    for account in engine.overview(&page.actor).await? {
        for view in &account.queues {
            let at = address(&account.snapshot.account.name, &view.queue.name);
            found.push(entry("Queue", &at, page.queue_link(&at, "", &[])));
        }
    }
    for consumer in engine.consumers(&page.actor) {
        let at = address(&consumer.account, &consumer.name);
        found.push(entry("Function", &at, page.consumer_link(&at, &[])));
    }
    let wanted = text.to_lowercase();
    found.retain(|named| named.name.to_lowercase().contains(&wanted));
    if let Some(Ok(id)) = wanted.strip_prefix("job").map(str::parse)
        && let Ok(job) = engine.job(&page.actor, id).await
    {
        found.push(Named {
            kind: "Job".into(),
            name: job.title(),
            link: page.job_link(id),
            is_exact: true,
        });
    }
    Ok(found)
}

/// Where to go without asking, if the text can mean only one name.
fn only_name(named: &[Named]) -> Option<&str> {
    let meant: Vec<_> = named
        .iter()
        .filter(|it| it.is_exact || named.len() == 1)
        .collect();
    match meant[..] {
        [only] => Some(&only.link),
        _ => None,
    }
}

/// Likewise, if it is the id of a message in one DLQ.
fn only_message(page: &Page, search: &Search, text: &str) -> Option<String> {
    let [hits] = &search.hits[..] else {
        return None;
    };
    let id = &hits.excerpt.first()?.message.id;
    let is_only = hits.count == 1 && hits.place == Place::Queue && text.len() == MESSAGE_ID_LENGTH;
    is_only.then(|| list_link(page, &hits.at, hits.place, id))
}

fn list_link(page: &Page, at: &Address, place: Place, message: &str) -> String {
    let place = if place == Place::Queue {
        ""
    } else {
        place.into()
    };
    page.queue_link(
        at,
        "",
        &[("in", place), ("q", &query::typed(page)), ("m", message)],
    )
}

fn names(named: &[Named]) -> Option<AnyView> {
    let item = |named: &Named| {
        view! { <li><a href=named.link.clone()>{named.name.clone()}</a>{ui::tag("", &named.kind)}</li> }
    };
    let items = named.iter().take(MOST_NAMES).map(item).collect_view();
    (!named.is_empty()).then(|| {
        view! { <section><h2>"Go to"</h2><ul class="chips">{items}</ul></section> }.into_any()
    })
}

fn matches(page: &Page, hits: &Hits) -> AnyView {
    let link = |id: &str| list_link(page, &hits.at, hits.place, id);
    let row = |hit: &Hit| {
        view! {
            <tr>
                <td>{ui::time(hit.message.sent_at)}</td>
                <td class="wide"><a href=link(&hit.message.id)>{hit.summary.clone()}</a></td>
            </tr>
        }
        .into_any()
    };
    let count = words::messages(hits.count);
    let title = match hits.place {
        Place::Queue => format!("{count} in {}", hits.at.name),
        place => format!("{count} in the {place} of {}", hits.at.name),
    };
    let account = page.account_tag(hits.at.account.as_deref().unwrap_or_default());
    let rows = hits.excerpt.iter().map(row).collect();
    view! {
        <section>
            <h2><a href=link("")>{title}</a>{account}</h2>
            {ui::table("Matching messages", &["Sent", "Payload"], rows)}
        </section>
    }
    .into_any()
}

/// The places that were left out for one reason.
fn gap(page: &Page, reason: &str, places: &[&Unsearched]) -> AnyView {
    let item = |place: &&Unsearched| match place.address() {
        Some(at) => {
            let link = list_link(page, &at, place.place, "");
            view! { <a class="item" href=link>{place.name()}{page.account_tag(&place.account)}</a> }
                .into_any()
        }
        None => view! { <b class="item">{place.name()}</b> }.into_any(),
    };
    view! { <li>{places.iter().map(item).collect_view()}" — "{ui::prose(reason)}</li> }.into_any()
}

fn gaps(page: &Page, search: &Search) -> Option<AnyView> {
    let mut by_reason = BTreeMap::<String, Vec<&Unsearched>>::new();
    for place in &search.unsearched {
        let reason = if place.doubt.ends_with_a_scan() && !place.is_easy_to_scan {
            let why = place.doubt.explained().reason;
            format!("{why} It is large or may have a consumer, so scan it from its own page.")
        } else {
            place.doubt.to_string()
        };
        by_reason.entry(reason).or_default().push(place);
    }
    let items = by_reason
        .iter()
        .map(|(reason, places)| gap(page, reason, places));
    let can_scan = search.unsearched.iter().any(|place| place.is_easy_to_scan);
    let scan = can_scan.then(|| {
        let back = page.with(&[("go", "")]);
        page.form(
            "scan_all",
            "",
            &[("back", &back)],
            view! { <button>"Scan them"</button> },
        )
    });
    let body = view! {
        <div class="stack">
            <strong>"These were not searched in full"</strong>
            <ul class="stack">{items.collect_view()}</ul>
            {scan}
        </div>
    };
    (!search.is_complete()).then(|| ui::notice("warn", body))
}

fn nothing_found(page: &Page, title: String, lead: &str) -> AnyView {
    let text = page.param("q").trim().trim_matches('"');
    let in_logs = |consumer: engine::ConsumerView| {
        let at = address(&consumer.account, &consumer.name);
        let link = page.consumer_link(&at, &[("q", text), ("range", "86400")]);
        view! { <li><a href=link>{consumer.name}</a></li> }
    };
    let consumers = page.engine().consumers(&page.actor);
    view! {
        <section>
            <h2>{title}</h2>
            <p class="quiet">{format!("{lead} Look for it in the last day of a consumer's logs:")}</p>
            <ul class="chips">{consumers.into_iter().take(MOST_CONSUMERS).map(in_logs).collect_view()}</ul>
        </section>
    }
    .into_any()
}

fn results(page: &Page, search: &Search) -> AnyView {
    match search.answer() {
        Answer::Yes(all) => all
            .iter()
            .map(|hits| matches(page, hits))
            .collect_view()
            .into_any(),
        Answer::No => {
            let dlqs = words::plural(search.dlqs, "DLQ");
            let title = format!("No message matches in the {dlqs} searched");
            nothing_found(page, title, "It may have been processed.")
        }
        Answer::Unknown(unknown) => nothing_found(
            page,
            "No match, but that is not final".into(),
            &unknown.reason,
        ),
    }
}

fn frame(page: &Page, refresh: Refresh, body: impl FnOnce() -> AnyView + Send) -> Reply {
    let examples = "A name, an order number, job 12, or $.customer.id=42";
    Ok(page.render("Search", refresh, || {
        view! {
            <div class="bar"><h1>"Search"</h1>{ui::filter(page, "Search everything", examples)}</div>
            {query::zone_hint(page)}
            {body()}
        }
        .into_any()
    }))
}

pub async fn page(page: Page) -> Reply {
    let text = query::typed(&page);
    if text.is_empty() {
        return frame(&page, Refresh::Never, || ().into_any());
    }
    let named = named(&page, &text).await?;
    let may_jump = page.param("go") == "1";
    if may_jump && let Some(link) = only_name(&named) {
        return Ok(Redirect::to(link).into_response());
    }
    let excerpt = HitsWanted::FirstOfEach(MOST_HITS);
    let engine = page.engine();
    let search = match engine
        .search_everywhere(&page.actor, &text, excerpt, Duration::ZERO)
        .await
    {
        Ok(search) => search,
        Err(error) => {
            return frame(&page, Refresh::Never, || {
                let problem = ui::problem("No messages were searched.", &error);
                view! { <div class="notices">{problem}</div>{names(&named)} }.into_any()
            });
        }
    };
    if may_jump
        && named.is_empty()
        && let Some(link) = only_message(&page, &search, &text)
    {
        return Ok(Redirect::to(&link).into_response());
    }
    let is_busy = search
        .unsearched
        .iter()
        .any(|place| place.doubt.is_passing());
    let refresh = if is_busy {
        Refresh::Busy
    } else {
        Refresh::Never
    };
    frame(&page, refresh, || {
        view! {
            {names(&named)}
            <div class="notices">{gaps(&page, &search)}</div>
            {results(&page, &search)}
        }
        .into_any()
    })
}
