//! Pipelines, one at a time.

use engine::{NodeKind, Pipeline, PipelineNode};
use leptos::prelude::*;
use model::words;

use crate::{
    page::{Page, Reply, address},
    shell::Refresh,
    ui,
};

const WIDTH: usize = 200;
const HEIGHT: usize = 58;
const COLUMN: usize = 330;
const ROW: usize = 84;
/// An account with no more than this shows them all.
const FEW: usize = 8;

fn corner(node: &PipelineNode) -> (usize, usize) {
    (node.kind as usize * COLUMN + 1, node.row * ROW + 1)
}

fn is_troubled(node: &PipelineNode) -> bool {
    node.queue
        .as_ref()
        .is_some_and(engine::QueueView::needs_attention)
}

fn node(page: &Page, account: &str, node: &PipelineNode) -> AnyView {
    let ((x, y), at) = (corner(node), address(account, &node.name));
    let depth = node
        .queue
        .as_ref()
        .and_then(|view| view.queue.read_at.map(|_| view.queue.depth.total()));
    let total = depth.map(words::count).unwrap_or_default();
    let (link, caption) = match node.kind {
        NodeKind::Topic => (page.with(&[("focus", &node.name)]), "Topic".into()),
        NodeKind::Consumer => (
            page.consumer_link(&at, &[]),
            if node.name.contains('/') {
                "Worker"
            } else {
                "Function"
            }
            .into(),
        ),
        NodeKind::Queue => (
            page.queue_link(&at, "", &[]),
            node.queue
                .as_ref()
                .and_then(|view| view.verdict.as_ref())
                .map_or(
                    depth.map_or("Queue".into(), |depth| {
                        format!("Queue, {}", words::messages(depth))
                    }),
                    |verdict| format!("{total}, {}", verdict.text),
                ),
        ),
        NodeKind::Dlq => (page.queue_link(&at, "", &[]), format!("DLQ, {total} dead")),
    };
    let link = leptos::svg::a()
        .attr("href", link)
        .class(if is_troubled(node) {
            "node bad"
        } else {
            "node"
        });
    link.child(view! {
        <rect x=x y=y width=WIDTH height=HEIGHT rx=if node.kind == NodeKind::Topic { 28 } else { 8 }/>
        <text x=x + 16 y=y + 25>{words::clip(&node.name, 22)}</text>
        <text class="caption" x=x + 16 y=y + 43>{words::clip(&caption, 27)}</text>
    })
    .into_any()
}

fn diagram(page: &Page, pipeline: &Pipeline) -> AnyView {
    let edge = |(from, to, label): &(usize, usize, String)| {
        let ((x1, y1), (x2, y2)) = (corner(&pipeline.nodes[*from]), corner(&pipeline.nodes[*to]));
        let (x1, y1, y2) = (x1 + WIDTH, y1 + HEIGHT / 2, y2 + HEIGHT / 2);
        let class = if pipeline.nodes[*to].kind == NodeKind::Dlq {
            "edge dashed"
        } else {
            "edge"
        };
        view! {
            <path class=class d=format!("M{x1} {y1}c22 0 22 {0} 44 {0}H{x2}m-6 -4l6 4l-6 4", y2 as i64 - y1 as i64)/>
            <text class="caption" x=x2.saturating_sub(10) y=y2 - 8 text-anchor="end">{label.split(':').next().map(String::from)}</text>
        }
    };
    let height = pipeline
        .nodes
        .iter()
        .map(|node| corner(node).1)
        .max()
        .unwrap_or(0)
        + HEIGHT
        + 2;
    let filters = pipeline.edges.iter().filter_map(|(_, to, label)| {
        Some((
            pipeline.nodes[*to].name.clone(),
            label.split_once(": ")?.1.to_owned(),
        ))
    });
    view! {
        <div class="panel">
            {page.account_tag(&pipeline.account)}
            <div class="map">
                <svg width=3 * COLUMN + WIDTH + 2 height=height>
                    {pipeline.edges.iter().map(edge).collect_view()}
                    {pipeline.nodes.iter().map(|each| node(page, &pipeline.account, each)).collect_view()}
                </svg>
            </div>
            {filters.map(|(name, policy)| view! { <p class="quiet small">{format!("The filter on {name}: ")}<code>{policy}</code></p> }).collect_view()}
            {(pipeline.more > 0).then(|| view! { <p class="quiet">{format!("{} more are connected. Search for one to bring it into view.", pipeline.more)}</p> })}
        </div>
    }
    .into_any()
}

pub async fn page(page: Page) -> Reply {
    let (focus, filter) = (
        Some(page.param("focus")).filter(|focus| !focus.is_empty()),
        page.param("q").to_lowercase(),
    );
    let mut pipelines = page
        .engine()
        .pipelines(&page.actor, focus.or(Some(page.param("q"))))
        .await?;
    pipelines.retain(|pipeline| {
        pipeline
            .nodes
            .iter()
            .any(|node| node.name.to_lowercase().contains(&filter))
    });
    let shown = if pipelines.len() <= FEW { FEW } else { 1 };
    for pipeline in pipelines.iter().take(shown) {
        page.engine().mark_viewed(
            &pipeline.account,
            pipeline
                .nodes
                .iter()
                .filter(|node| node.queue.is_some())
                .map(|node| &*node.name),
        );
    }
    let snapshots = page.engine().snapshots(&page.actor);
    let accounts = page.engine().overview(&page.actor).await?;
    let reading = snapshots
        .iter()
        .any(|snapshot| !snapshot.is_surveyed() && snapshot.listing_problem().is_none());
    let drawn = pipelines
        .iter()
        .take(shown)
        .flat_map(|pipeline| &pipeline.nodes);
    let oldest = drawn
        .filter_map(|node| node.queue.as_ref()?.queue.read_at)
        .min();
    Ok(page.as_of(oldest).render("Map", Refresh::busy_if(reading), || {
        let nothing = || match reading {
            true => ui::loading("Asking AWS what is connected…"),
            false => ui::empty("No pipeline to show", "A pipeline is a queue with a topic, a consumer or a DLQ attached."),
        };
        let other = |pipeline: &Pipeline| {
            let name = pipeline.nodes[0].name.clone();
            view! { <li><a href=page.with(&[("focus", &name)])>{name.clone()}</a>{pipeline.nodes.iter().any(is_troubled).then(|| ui::tag("bad", "trouble"))}</li> }
        };
        let dark = snapshots.iter().flat_map(|snapshot| &snapshot.problems).filter(|(panel, _)| **panel != model::Panel::Metrics);
        view! {
            <div class="bar"><h1>"Map"</h1>{ui::filter(&page, "Find a pipeline", "Find a topic, queue or function")}</div>
            <div class="notices">
                {dark.map(|(panel, error)| ui::problem(format!("The map lacks {panel}."), error)).collect_view()}
                {accounts.iter().filter_map(crate::overview::unread_counts).collect_view()}
            </div>
            <section>{pipelines.iter().take(shown).map(|pipeline| diagram(&page, pipeline)).collect_view()}</section>
            {pipelines.is_empty().then(nothing)}
            {(pipelines.len() > shown).then(|| view! { <section><h2>{words::plural(pipelines.len() - shown, "other pipeline")}</h2><ul class="chips">{pipelines.iter().skip(shown).take(60).map(other).collect_view()}</ul></section> })}
        }
        .into_any()
    }))
}
