//! A preview: count, destination, what could go wrong, and whether it can be undone.

use leptos::prelude::*;
use model::{Diff, Excerpt, Job, Kind, Role, Route, Selection, words};

use crate::{
    page::{Page, Reply},
    shell::Refresh,
    ui,
};

#[component]
pub fn PathFields(#[prop(optional)] required: bool) -> impl IntoView {
    view! {
        <div class="row">
            <label>"Path" <input name="path" placeholder="$.total.tax" spellcheck="false" required=required/></label>
            <label>"New value, as JSON or text" <input name="value" spellcheck="false"/></label>
            <label class="check"><input type="checkbox" name="retype"/>"Let a string become a number or boolean"</label>
            <label class="check"><input type="checkbox" name="remove"/>"Remove it instead"</label>
        </div>
    }
}

#[component]
fn FirstMessage(excerpt: Excerpt) -> impl IntoView {
    view! {
        <p class="quiet small">{excerpt.heading()}</p>
        <pre>{excerpt.body}</pre>
    }
}

fn diff(diff: &Diff) -> AnyView {
    let line = |(sign, text): &(char, String)| view! { <span class=match sign { '+' => "added", '-' => "removed", _ => "same" }>{format!("{sign} {text}\n")}</span> };
    view! {
        <p class="quiet small">"The change to " <code>{diff.id.clone()}</code></p>
        <pre class="diff">{diff.lines.iter().map(line).collect_view()}{diff.lines.is_empty().then_some("Nothing visible changes.")}</pre>
    }
    .into_any()
}

fn revision(page: &Page, job: &Job) -> AnyView {
    let fields = view! {
        <div class="row">
            <label>"Send them to" <input name="to_all" value=job.request.to.as_deref().map(|to| if to.contains(":function:") { to } else { model::short_name(to) }.to_owned()) placeholder="their own source"/></label>
            <label>"Group, if a FIFO queue needs one" <input name="group" value=job.request.group.clone()/></label>
        </div>
        <PathFields/>
        <div><button>"Preview again"</button></div>
    };
    view! {
        <details class="panel" open=job.preview.routes.is_empty()>
            <summary>"Change the destination, or edit them all"</summary>
            {page.form("preview", "stack", &[("job", &job.id.to_string()), ("act", job.kind.into())], fields)}
        </details>
    }
    .into_any()
}

fn consent(page: &Page, job: &Job) -> AnyView {
    let (count, sample) = (job.preview.count, job.preview.sample);
    let rate = |rate: &'static str| {
        let label = rate
            .parse::<u64>()
            .map_or("As fast as possible".into(), |rate| {
                format!(
                    "{rate} a second: about {}",
                    words::span(count.div_ceil(rate) as i64)
                )
            });
        view! { <option value=rate selected=job.rate.to_string() == rate>{label}</option> }
    };
    let fields = view! {
        <div class="row">
            {(job.rate != model::Rate::MAX && count > 10).then(|| view! { <label>"Rate" <select name="rate">{["10", "50", "200", "500", "max"].map(rate)}</select></label> })}
            {(job.kind == Kind::Redrive && count > 10).then(|| view! { <label>"Wait while the backlog is over" <input name="max_backlog" type="number" min="0" placeholder="no limit"/></label> })}
            <label class="grow">"Reason, for the audit trail" <input name="reason" placeholder="optional" maxlength="250"/></label>
        </div>
        {job.needs_typed_name().then(|| view! { <label>{format!("Type {} to confirm", job.queue)}<input name="typed_name" required autocomplete="off" pattern=format!(" *{} *", job.queue.replace('.', "\\."))/></label> })}
        {(sample > 0).then(|| view! { <label class="check"><input type="checkbox" name="auto_continue"/>{format!("After trying {sample}, go on unasked if the logs show all of them processed")}</label> })}
        <div class="row">
            <button class=if job.needs_typed_name() || job.kind == Kind::Delete { "danger" } else { "primary" }>{job.title()}</button>
            {(sample > 0).then(|| view! { <button name="try_first" value="1">{format!("Try {sample} first")}</button> })}
            <a href=page.queue_link(&job.address(), "", &[("in", if job.kind.selects() { job.request.from.into() } else { "" })])>"Cancel"</a>
        </div>
    };
    page.form(
        "confirm",
        "panel stack",
        &[("job", &job.id.to_string())],
        fields,
    )
}

pub async fn page(page: &Page, job: &Job) -> Reply {
    let (preview, at) = (&job.preview, job.address());
    let (reads, operates) = (page.may(Role::Reader, &at), page.may(Role::Operator, &at));
    let diffs = if reads {
        page.engine().diffs(&page.actor, job).await?
    } else {
        Vec::new()
    };
    let first_messages = if reads {
        page.engine().first_messages(&page.actor, job).await?
    } else {
        Vec::new()
    };
    let account = page.engine().account_label(&job.account);
    Ok(page.render("Preview", Refresh::Never, || {
        let route = |route: &Route| {
            let count = if route.count > 0 { format!("{} to ", words::count(route.count)) } else { String::new() };
            view! { <div>{count}<strong>{words::target(&route.target).to_owned()}</strong><span class="quiet">{format!(": {}", route.how)}</span></div> }
        };
        let chosen = match &job.request.selection {
            Some(Selection::All) => ui::text("All of them"),
            Some(Selection::Where(query)) if reads => Some(view! { "Those that match " <code>{page.engine().masked(query)}</code> }.into_any()),
            Some(Selection::Ids(ids)) => ui::text(format!("{} by id", words::count(ids.len()))),
            _ => None,
        };
        let has_work = !job.kind.has_items() || preview.drains || (preview.count > 0 && (!job.kind.sends() || !preview.routes.is_empty()));
        let place = [Some(account.name.clone()).filter(|name| name != "default"), account.id.clone(), account.region.clone()].into_iter().flatten().collect::<Vec<_>>().join(" · ");
        view! {
            <div class="narrow">
                <div class="what"><span class="quiet">"Preview. Nothing has changed yet."</span><h1>{job.title()}</h1></div>
                {account.production.then(|| ui::notice("bad", view! { <p><strong>{format!("{} is a production account.", account.name)}</strong></p> }))}
                <div class="panel stack">
                    {ui::facts(vec![
                        ("Queue", Some(view! { <a href=page.queue_link(&at, "", &[])>{job.queue.clone()}</a><span class="quiet">{format!(" in {place}")}</span> }.into_any())),
                        ("Messages", chosen),
                        ("Destination", (!preview.routes.is_empty()).then(|| preview.routes.iter().map(route).collect_view().into_any())),
                    ])}
                    {preview.warnings.iter().map(|warning| ui::notice("warn", view! { <p>{warning.clone()}</p> })).collect_view()}
                    {preview.notes.iter().map(|note| view! { <p class="quiet">{note.clone()}</p> }).collect_view()}
                    {diffs.iter().map(diff).collect_view()}
                    {first_messages.into_iter().map(|excerpt| view! { <FirstMessage excerpt/> }).collect_view()}
                </div>
                {page.why_not(Role::Operator, &at).map(|why| ui::notice("", view! { <p>"You cannot confirm this. " {why}</p> }))}
                {(operates && has_work).then(|| consent(page, job))}
                {(preview.count == 0 && !has_work).then(|| ui::empty("No message matches", "They may have been restored or removed already."))}
                {(operates && matches!(job.kind, Kind::Redrive | Kind::Copy)).then(|| revision(page, job))}
            </div>
        }
        .into_any()
    }))
}
