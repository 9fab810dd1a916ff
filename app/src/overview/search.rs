//! Go to anything: queues, functions and jobs by name, and messages in every scanned DLQ.

use std::time::Duration;

use axum::response::{IntoResponse, Redirect};
use leptos::prelude::*;
use model::{Address, ListQuery, Listing, Place, Role, words};

use crate::{
    page::{Page, Reply, address},
    shell::Refresh,
    ui,
};

const MOST_NAMES: usize = 12;

/// Each is a kind, a name and a link.
async fn places(page: &Page, queues: &[Address], text: &str) -> Vec<(String, String, String)> {
    let kind = |kind: &str, account: &str| {
        if page.has_many_accounts() {
            format!("{kind} in {account}")
        } else {
            kind.into()
        }
    };
    let (wanted, mut found) = (text.to_lowercase(), Vec::new());
    found.extend(queues.iter().map(|queue| {
        (
            kind("Queue", queue.account.as_deref().unwrap_or_default()),
            queue.name.clone(),
            page.queue_link(queue, "", &[]),
        )
    }));
    found.extend(page.engine().consumers(&page.actor).into_iter().map(|c| {
        (
            kind("Function", &c.account),
            c.name.clone(),
            page.consumer_link(&address(&c.account, &c.name), &[]),
        )
    }));
    found.retain(|(_, name, _)| name.to_lowercase().contains(&wanted));
    if let Some(Ok(id)) = wanted.strip_prefix("job").map(str::parse)
        && let Ok(job) = page.engine().job(&page.actor, id).await
    {
        found.push(("Job".into(), job.title(), page.job_link(id)));
    }
    found
}

fn matches(page: &Page, at: &Address, place: Place, listing: &Listing, text: &str) -> AnyView {
    let link = |id: &str| {
        page.queue_link(
            at,
            "",
            &[
                (
                    "in",
                    if place == Place::Queue {
                        ""
                    } else {
                        place.into()
                    },
                ),
                ("q", text),
                ("m", id),
            ],
        )
    };
    let row = |line: &model::Line| {
        view! { <tr><td>{ui::time(line.sent_at)}</td><td class="wide"><a href=link(&line.id)>{line.summary.clone()}</a></td></tr> }.into_any()
    };
    view! {
        <section>
            <h2><a href=link("")>{format!("{} in {}{}", words::messages(listing.matching), if place == Place::Queue { String::new() } else { format!("the {place} of ") }, at.name)}</a>{page.account_tag(at.account.as_deref().unwrap_or_default())}</h2>
            {ui::table("Matching messages", &["Sent", "Payload"], listing.lines.iter().map(row).collect())}
        </section>
    }
    .into_any()
}

pub async fn page(page: Page) -> Reply {
    let (engine, text) = (page.engine(), page.param("q").trim());
    let accounts = engine.overview(&page.actor).await?;
    let queues: Vec<_> = accounts
        .iter()
        .flat_map(|account| {
            account
                .queues
                .iter()
                .map(|view| address(&account.snapshot.account.name, &view.queue.name))
        })
        .collect();
    let named = places(&page, &queues, text).await;
    let exact: Vec<_> = named
        .iter()
        .filter(|(kind, name, _)| {
            name.eq_ignore_ascii_case(text) || *kind == "Job" || named.len() == 1
        })
        .collect();
    if let ([(.., link)], "1") = (&exact[..], page.param("go")) {
        return Ok(Redirect::to(link).into_response());
    }
    let (mut found, mut unread, mut scanning, mut searched, mut mistake) =
        (Vec::new(), Vec::new(), false, 0, None);
    for engine::Spot {
        at,
        place,
        depth,
        scanning: is_scanning,
    } in engine.places_to_search(&page.actor, &accounts).await?
    {
        if !text.is_empty() && page.may(Role::Reader, &at) {
            let query = ListQuery {
                search: text.into(),
                limit: 5,
                ..ListQuery::default()
            };
            match engine
                .listing(&page.actor, &at, place, query, Duration::ZERO)
                .await
            {
                Ok(listing) => {
                    let coverage = listing.as_ref().and_then(|listing| {
                        listing
                            .coverage
                            .as_ref()
                            .map(|coverage| coverage.complete && listing.total >= depth)
                    });
                    if place == Place::Queue && coverage != Some(true) {
                        scanning |= is_scanning;
                        unread.push((at.clone(), listing.is_some()));
                    }
                    searched += usize::from(place == Place::Queue && listing.is_some());
                    found.extend(
                        listing
                            .filter(|listing| listing.matching > 0)
                            .map(|listing| (at.clone(), place, listing)),
                    );
                }
                Err(error) => mistake = Some(error),
            }
        }
    }
    if let (
        [
            (
                at,
                Place::Queue,
                Listing {
                    matching: 1, lines, ..
                },
            ),
        ],
        "1",
        true,
    ) = (
        &found[..],
        page.param("go"),
        named.is_empty() && text.len() == 36,
    ) {
        return Ok(
            Redirect::to(&page.queue_link(at, "", &[("q", text), ("m", &lines[0].id)]))
                .into_response(),
        );
    }
    Ok(page.render("Search", if scanning { Refresh::Busy } else { Refresh::Never }, || {
        let name = |(kind, name, link): &(String, String, String)| view! { <li><a href=link.clone()>{name.clone()}</a>{ui::tag("", kind)}</li> };
        let gap = |(at, scanned): &(Address, bool)| view! { <a class="item" href=page.queue_link(at, "", &[("q", text)])>{format!("{}{}", at.name, if *scanned { " (in part)" } else { "" })}</a> };
        let in_logs = |consumer: engine::ConsumerView| {
            let link = page.consumer_link(&address(&consumer.account, &consumer.name), &[("q", text.trim_matches('"')), ("range", "86400")]);
            view! { <li><a href=link>{consumer.name}</a></li> }
        };
        view! {
            <div class="bar"><h1>"Search"</h1>{ui::filter(&page, "Search everything", "A name, an order number, job 12, or $.customer.id=42")}</div>
            <div class="notices">
                {mistake.filter(|_| named.is_empty() && found.is_empty()).map(|error| ui::problem("", &error))}
                {(!unread.is_empty()).then(|| ui::notice("warn", view! {
                    <p>"These need a new scan to be searched in full: " {unread.iter().take(20).map(gap).collect_view()}</p>
                    {page.form("scan_all", "", &[("back", &page.with(&[("go", "")]))], view! { <button disabled=scanning>{if scanning { "Scanning…" } else { "Scan them" }}</button> })}
                }))}
            </div>
            {(!named.is_empty() && !text.is_empty()).then(|| view! { <section><h2>"Go to"</h2><ul class="chips">{named.iter().take(MOST_NAMES).map(name).collect_view()}</ul></section> })}
            {found.iter().map(|(at, place, listing)| matches(&page, at, *place, listing, text)).collect_view()}
            {(found.is_empty() && !text.is_empty()).then(|| view! {
                <section>
                    <h2>{format!("No message matches in the {} searched", words::plural(searched, "DLQ"))}</h2>
                    <p class="quiet">"It may have been processed. Look for it in the last day of a consumer's logs:"</p>
                    <ul class="chips">{engine.consumers(&page.actor).into_iter().take(40).map(in_logs).collect_view()}</ul>
                </section>
            })}
        }
        .into_any()
    }))
}
