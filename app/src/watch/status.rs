//! Nixie's own permissions, calls and cost.

use engine::{Permission, Status};
use leptos::prelude::*;
use model::{ErrorKind, words};

use crate::{
    page::{Page, Reply},
    shell::Refresh,
    ui,
};

fn permission(
    Permission {
        action,
        purpose,
        usage,
    }: &Permission,
) -> AnyView {
    let state = match &usage.problem {
        Some(error) => ui::tag(
            "bad",
            if error.kind == ErrorKind::Denied {
                "Denied"
            } else {
                "Failing"
            },
        ),
        None if usage.calls == 0 => ui::tag("", "Not tried"),
        None => ui::tag("good", "Works"),
    };
    view! {
        <tr>
            <th scope="row"><code>{*action}</code></th>
            <td>{state}</td>
            <td class=if usage.calls == 0 { "n zero" } else { "n" }>{words::count(usage.calls)}</td>
            <td class="prose">{*purpose}{usage.problem.as_ref().map(|error| view! { <div class="quiet">{error.message.clone()}</div> })}</td>
        </tr>
    }
    .into_any()
}

fn account(status: &Status) -> AnyView {
    let label = &status.account;
    view! {
        <section>
            <h2>{label.name.clone()}" "<span class="quiet">{[&label.id, &label.region].into_iter().flatten().cloned().collect::<Vec<_>>().join(" · ")}</span></h2>
            {status.problem.as_ref().map(|error| ui::problem("Could not read it.", error))}
            <div class="figures">
                {ui::figure("Calls to AWS", words::count(status.permissions.iter().map(|each| each.usage.calls).sum::<u64>()), format!("since Nixie started, {}", ui::ago(status.since)))}
                {ui::figure("They cost about", format!("${:.4}", status.spent), "at list prices, before the free tier")}
                {ui::figure("A month costs about", format!("${:.2}", status.monthly), "for these queues, with no page open")}
            </div>
            {ui::table("Permissions", &["Permission", "Latest call", ">Calls", "Needed for"], status.permissions.iter().map(permission).collect())}
        </section>
    }
    .into_any()
}

pub async fn page(page: Page) -> Reply {
    let statuses = page.engine().status(&page.actor);
    Ok(page.render("Status", Refresh::Live, || {
        view! { <h1>"Status"</h1>{statuses.iter().map(account).collect_view()} }.into_any()
    }))
}
