//! Pipelines: what is wired to what, laid out in columns from topic to DLQ.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use itertools::Itertools;
use model::{Actor, Result, function_name, short_name};

use super::{AccountView, QueueView};
use crate::Engine;

/// A pipeline larger than this shows only what is nearest to the queue or function in focus.
const MOST_NODES: usize = 40;

/// In the order of the columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NodeKind {
    Topic,
    Queue,
    Consumer,
    Dlq,
}

type Id = (NodeKind, String);

pub struct PipelineNode {
    pub kind: NodeKind,
    pub name: String,
    pub row: usize,
    pub queue: Option<QueueView>,
}

pub struct Pipeline {
    pub account: String,
    pub nodes: Vec<PipelineNode>,
    /// Positions in `nodes`, and a label.
    pub edges: Vec<(usize, usize, String)>,
    /// Nodes left out for size.
    pub more: usize,
}

fn edges(account: &AccountView) -> Vec<(Id, Id, String)> {
    let kinds: BTreeMap<&str, NodeKind> = account
        .queues
        .iter()
        .map(|view| {
            (
                &*view.queue.name,
                if view.is_dlq() {
                    NodeKind::Dlq
                } else {
                    NodeKind::Queue
                },
            )
        })
        .collect();
    let queue = |arn: &str| {
        kinds
            .get(short_name(arn))
            .map(|kind| (*kind, short_name(arn).to_owned()))
    };
    let consumer = |name: &str| (NodeKind::Consumer, name.to_owned());
    let mut edges = Vec::new();
    for subscription in account.snapshot.subscriptions.iter() {
        let to_function = subscription.endpoint.contains(":function:");
        let Some(to) = (if to_function {
            Some(consumer(function_name(&subscription.endpoint)))
        } else {
            queue(&subscription.endpoint)
        }) else {
            continue;
        };
        let form = if to_function {
            "invokes"
        } else if subscription.raw {
            "raw"
        } else {
            "envelope"
        };
        let label = subscription
            .filter_policy
            .as_ref()
            .map_or(form.into(), |policy| format!("{form}, filtered: {policy}"));
        edges.extend(
            subscription
                .dlq_arn
                .as_deref()
                .and_then(queue)
                .map(|dlq| (to.clone(), dlq, "undeliverable".into())),
        );
        edges.push((
            (NodeKind::Topic, short_name(&subscription.topic_arn).into()),
            to,
            label,
        ));
    }
    for view in &account.queues {
        let Some(own) = queue(&view.queue.name) else {
            continue;
        };
        let triggers = view.links.triggers.iter().map(|t| {
            (
                consumer(t.function()),
                if t.is_enabled() {
                    format!("batch {}", t.batch_size)
                } else {
                    "paused".into()
                },
            )
        });
        let consumers = triggers
            .chain(
                view.links
                    .worker_logs
                    .iter()
                    .map(|group| (consumer(group), "polls".into())),
            )
            .collect_vec();
        if let Some((dlq, policy)) = view
            .queue
            .redrive_policy
            .as_ref()
            .and_then(|policy| Some((queue(&policy.dlq_arn)?, policy)))
        {
            edges.push((
                consumers.first().map_or(&own, |(id, _)| id).clone(),
                dlq,
                format!(
                    "after {} {}",
                    policy.max_receives,
                    if policy.max_receives == 1 {
                        "try"
                    } else {
                        "tries"
                    }
                ),
            ));
        }
        edges.extend(
            view.links
                .failing_functions
                .iter()
                .map(|name| (consumer(name), own.clone(), "failed events".into())),
        );
        edges.extend(
            consumers
                .into_iter()
                .map(|(id, label)| (own.clone(), id, label)),
        );
    }
    edges
}

fn pipelines(account: AccountView, focus: Option<&str>) -> Vec<Pipeline> {
    let (edges, mut neighbours) = (edges(&account), BTreeMap::<&Id, Vec<usize>>::new());
    for (at, (from, to, _)) in edges.iter().enumerate() {
        [from, to]
            .into_iter()
            .for_each(|id| neighbours.entry(id).or_default().push(at));
    }
    let views: BTreeMap<&str, &QueueView> = account
        .queues
        .iter()
        .map(|view| (&*view.queue.name, view))
        .collect();
    let troubled_first = account.queues.iter().flat_map(|view| {
        [NodeKind::Dlq, NodeKind::Queue].map(|kind| (kind, view.queue.name.clone()))
    });
    let starts = neighbours
        .keys()
        .filter(|id| Some(&*id.1) == focus)
        .copied()
        .collect_vec();
    let starts = starts
        .into_iter()
        .chain(troubled_first.filter_map(|id| neighbours.get_key_value(&id).map(|(id, _)| *id)));
    let (mut placed, mut all) = (BTreeSet::new(), Vec::new());
    for start in starts {
        let (mut members, mut next) = (Vec::new(), VecDeque::from([start]));
        while let Some(id) = next.pop_front() {
            if placed.insert(id) {
                members.push(id);
                next.extend(
                    neighbours[id]
                        .iter()
                        .flat_map(|at| [&edges[*at].0, &edges[*at].1]),
                );
            }
        }
        let more = members.drain(members.len().min(MOST_NODES)..).count();
        members.sort();
        let position = |id: &Id| members.iter().position(|member| *member == id);
        let own = members
            .iter()
            .flat_map(|id| &neighbours[id])
            .unique()
            .map(|at| &edges[*at]);
        let own = own
            .filter_map(|(from, to, label)| Some((position(from)?, position(to)?, label.clone())))
            .collect_vec();
        let mut nodes: Vec<PipelineNode> = Vec::new();
        for (at, (kind, name)) in members.iter().enumerate() {
            // Level with what feeds it, or else the first row below that which is free from there on.
            let feeder = own
                .iter()
                .filter(|(from, to, _)| *to == at && *from < at)
                .map(|(from, ..)| &nodes[*from])
                .min_by_key(|node| node.row);
            let crossed = |node: &PipelineNode| {
                node.kind == *kind || feeder.is_some_and(|feeder| node.kind > feeder.kind)
            };
            let mut rows = feeder.map_or(0, |node| node.row)..;
            let row = rows
                .find(|row| {
                    !nodes
                        .iter()
                        .any(|node| node.row == *row && (crossed(node) || feeder.is_none()))
                })
                .unwrap_or(0);
            nodes.push(PipelineNode {
                kind: *kind,
                name: name.clone(),
                row,
                queue: views
                    .get(&**name)
                    .filter(|_| matches!(kind, NodeKind::Queue | NodeKind::Dlq))
                    .map(|view| (*view).clone()),
            });
        }
        all.extend((!nodes.is_empty()).then(|| Pipeline {
            account: account.snapshot.account.name.clone(),
            nodes,
            edges: own,
            more,
        }));
    }
    all
}

impl Engine {
    /// The one with `focus` in it first, and then those in trouble.
    pub async fn pipelines(&self, actor: &Actor, focus: Option<&str>) -> Result<Vec<Pipeline>> {
        let mut all = self
            .overview(actor)
            .await?
            .into_iter()
            .flat_map(|account| pipelines(account, focus))
            .collect_vec();
        all.sort_by_key(|pipeline| !pipeline.nodes.iter().any(|node| Some(&*node.name) == focus));
        Ok(all)
    }
}
