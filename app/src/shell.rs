//! The frame around every page.

use axum::{
    http::{StatusCode, header},
    response::{Html, IntoResponse, Response},
};
use leptos::{nonce, prelude::*};
use model::{Error, ErrorKind, Queue, Snapshot, Time, words};

use crate::{
    islands::{Live, Zone},
    page::Page,
    ui,
};

const SECTIONS: [(&str, &str); 6] = [
    ("/", "Overview"),
    ("/functions", "Functions"),
    ("/map", "Map"),
    ("/checks", "Checks"),
    ("/alerts", "Alerts"),
    ("/jobs", "Jobs"),
];
const KEYS: [(&str, &str); 9] = [
    ("g", "Go to a queue, function, job or message"),
    ("/", "Search this page"),
    ("j k", "Next and previous message"),
    ("x", "Tick this message"),
    ("r d", "Preview a redrive or a delete"),
    ("e", "Edit this message"),
    ("s", "Scan"),
    ("?", "Show these shortcuts"),
    ("Esc", "Leave a field, or close this"),
];

/// How a page keeps up to date.
#[derive(Clone, Copy, PartialEq)]
pub enum Refresh {
    Never,
    /// Every few seconds, when scripts run.
    Live,
    /// It is waiting for something: every second, and with scripts off too.
    Busy,
}

impl Refresh {
    pub fn busy_if(busy: bool) -> Self {
        if busy { Self::Busy } else { Self::Live }
    }
}

/// The queue that the page is about, if it is about one.
fn own_queue<'a>(page: &Page, snapshot: &'a Snapshot) -> Option<&'a Queue> {
    let name = page.path().strip_prefix("/queues/")?;
    snapshot.queues.get(name).map(|queue| &**queue)
}

#[component]
fn Age(read_at: Option<Time>) -> impl IntoView {
    view! {
        <span class="age relative">{read_at.map_or("not read yet".into(), ui::ago)}</span>
        <span class="age absolute">{read_at.map(|at| view! { "as of " {ui::time(at)} })}</span>
    }
}

/// What is wrong with Nixie itself, above whatever the page claims.
fn own_faults(page: &Page) -> Vec<AnyView> {
    let notice = |fault: model::Unknown| {
        ui::notice(
            "bad",
            view! { <p>{fault.reason}" "{ui::prose(&fault.remedy)}</p> },
        )
    };
    page.engine().own_faults().into_iter().map(notice).collect()
}

/// Account, region and the data's age.
fn source(page: &Page) -> AnyView {
    let mut snapshots = page.engine().snapshots(&page.actor);
    snapshots.retain(|snapshot| ["", &snapshot.account.name].contains(&page.param("account")));
    let mut queues: Vec<&Queue> = snapshots
        .iter()
        .filter_map(|snapshot| own_queue(page, snapshot))
        .collect();
    queues.sort_by_key(|queue| queue.read_at);
    let is_failing = snapshots
        .iter()
        .any(|snapshot| snapshot.listing_problem().is_some())
        || queues.iter().any(|queue| queue.problem.is_some());
    let listed_at = snapshots
        .iter()
        .map(|snapshot| snapshot.listed_at)
        .min()
        .flatten();
    let read_at = match queues.first() {
        Some(oldest) => oldest.read_at,
        None => page.read_at.or(listed_at),
    };
    let place = match &snapshots[..] {
        [one] => {
            let name = Some(one.account.name.clone()).filter(|name| name != "default");
            [name.or(one.account.id.clone()), one.account.region.clone()]
                .into_iter()
                .flatten()
                .collect::<Vec<_>>()
                .join(" · ")
        }
        many => words::plural(many.len(), "account"),
    };
    view! {
        <a id="source" href=page.link("/status", &[])>
            {snapshots.iter().all(|snapshot| snapshot.account.production).then(|| ui::tag("bad", "production")).filter(|_| !snapshots.is_empty())}
            {page.engine().config.read_only.then(|| ui::tag("", "read-only"))}
            <span>{place}</span>
            <Age read_at/>
            {is_failing.then(|| ui::tag("bad", "cannot read"))}
        </a>
    }
    .into_any()
}

fn header_bar(page: &Page) -> AnyView {
    let here = match page.path().split('/').nth(1) {
        Some("queues" | "") => "/".into(),
        Some("audit") => "/jobs".into(),
        section => format!("/{}", section.unwrap_or_default()),
    };
    let section = |(path, label): (&str, &'static str)| view! { <a href=page.link(path, &[]) aria-current=(path == here).then_some("page")>{label}</a> };
    let sign_in = &page.engine().config.sign_in;
    let name = page
        .actor
        .name
        .trim_start_matches("token:")
        .split('@')
        .next()
        .unwrap_or_default();
    view! {
        <nav aria-label="Sections">{SECTIONS.map(section)}</nav>
        <form class="jump" action=page.link("/search", &[]) role="search" aria-label="Everything">
            <input type="hidden" name="go" value="1"/>
            <input type="search" name="q" placeholder="Go to anything…" aria-label="Go to a queue, function, job or message" data-key="g"/>
        </form>
        <div class="context">
            {source(page)}
            <Live/>
            <Zone/>
            <button type="button" class="help" popovertarget="keys" data-key="?" aria-label="Keyboard shortcuts">"?"</button>
            {(sign_in.tokens || sign_in.oidc.is_some()).then(|| view! {
                <form method="post" action=page.link("/sign-out", &[])><button class="link" title=page.actor.name.clone()>"Sign out"<span class="who">{format!(" {}", words::clip(name, 14))}</span></button></form>
            })}
        </div>
        <div id="keys" popover="auto">
            <h2>"Keyboard shortcuts"</h2>
            <dl class="facts">{KEYS.map(|(keys, what)| view! { <dt>{keys.split(' ').map(|key| view! { <kbd>{key}</kbd> }).collect_view()}</dt><dd>{what}</dd> })}</dl>
        </div>
    }
    .into_any()
}

impl Page {
    pub(crate) fn render(
        &self,
        title: &str,
        refresh: Refresh,
        body: impl FnOnce() -> AnyView,
    ) -> Response {
        let (site, signed_in) = (&self.site, !self.actor.name.is_empty());
        let (nonce, html) = Owner::new_root(None).with(|| {
            nonce::provide_nonce();
            let options = LeptosOptions::builder().output_name("app").site_pkg_dir(site.assets.clone()).build();
            let asset = |name| format!("{}/{}/{name}", site.base, site.assets);
            let reload = r#"<meta http-equiv="refresh" content="2">"#;
            let document = view! {
                <html lang="en">
                    <head>
                        <meta charset="utf-8"/>
                        <meta name="viewport" content="width=device-width, initial-scale=1"/>
                        <title inner_html=ui::escape(&format!("{title} · Nixie"))></title>
                        <link rel="stylesheet" href=asset("nixie.css")/>
                        <link rel="icon" href=asset("icon.svg")/>
                        {(refresh == Refresh::Busy).then(|| match site.hydrates {
                            true => view! { <noscript inner_html=reload></noscript> }.into_any(),
                            false => view! { <meta http-equiv="refresh" content="2"/> }.into_any(),
                        })}
                        {site.hydrates.then(|| view! {
                            <script defer src=asset("idiomorph.min.js")></script>
                            <HydrationScripts options islands=true root=site.base.clone()/>
                        })}
                    </head>
                    <body>
                        <header>
                            <a class="skip" href="#main">"Skip to the content"</a>
                            <a class="brand" href=self.link("/", &[])><img src=asset("icon.svg") alt="" width="22" height="22"/>"Nixie"</a>
                            {signed_in.then(|| header_bar(self))}
                        </header>
                        {site.demo.then(|| view! { <aside class="demo" aria-label="Demo">"Demo: a simulated shop, not an AWS account. Try anything."</aside> })}
                        <aside class="offline" role="alert">"Nixie is not answering, so this page is out of date."</aside>
                        <main id="main" data-live=[None, Some("4"), Some("1")][refresh as usize]>
                            {signed_in.then(|| own_faults(self))}
                            {body()}
                        </main>
                    </body>
                </html>
            };
            (nonce::use_nonce().map(|nonce| nonce.to_string()).unwrap_or_default(), format!("<!DOCTYPE html>{}", document.to_html()))
        });
        let policy = format!(
            "default-src 'none'; script-src 'self' 'nonce-{nonce}' 'wasm-unsafe-eval'; style-src 'self'; img-src 'self'; connect-src 'self'; \
             form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
        );
        ([(header::CONTENT_SECURITY_POLICY, policy)], Html(html)).into_response()
    }
}

/// `form` is the page whose form led here. With none, the page keeps trying, and comes right by itself when AWS does.
pub fn error_page(page: &Page, error: &Error, form: Option<&str>) -> Response {
    // Only an ambiguous name makes a question of a plain link.
    let is_ambiguous = form.is_none() && error.kind == ErrorKind::Question;
    let ways: Vec<(String, String)> = match form {
        _ if error.kind == ErrorKind::SignIn => {
            vec![("Sign in".into(), page.link("/sign-in", &[]))]
        }
        Some(form) => vec![("Go back".into(), page.safe_return(form))],
        None if is_ambiguous => {
            let way = |name: &str| {
                (
                    format!("Open it in {name}"),
                    page.with(&[("account", name)]),
                )
            };
            page.engine()
                .snapshots(&page.actor)
                .iter()
                .map(|snapshot| way(&snapshot.account.name))
                .collect()
        }
        None => vec![("Go to the overview".into(), page.link("/", &[]))],
    };
    let title = match error.kind {
        _ if is_ambiguous => "Which account?",
        ErrorKind::NotFound => "Not found",
        ErrorKind::Forbidden | ErrorKind::Denied => "Not allowed",
        ErrorKind::Invalid | ErrorKind::TooLarge | ErrorKind::Question | ErrorKind::Conflict => {
            "That cannot be done"
        }
        _ => "That did not work",
    };
    let body = || {
        view! {
            <section class="state problem" role="alert">
                <h1>{title}</h1>
                <p>{error.message.clone()}</p>
                {(!is_ambiguous).then(|| view! { <p class="quiet">{ui::prose(&error.remedy)}</p> })}
                <div class="row">{ways.into_iter().map(|(label, href)| view! { <a class="button" href=href>{label}</a> }).collect_view()}</div>
            </section>
        }
        .into_any()
    };
    let refresh = if form.is_none() && error.kind.http_status() >= 500 {
        Refresh::Live
    } else {
        Refresh::Never
    };
    (
        StatusCode::from_u16(error.kind.http_status()).unwrap_or_default(),
        page.render(title, refresh, body),
    )
        .into_response()
}
