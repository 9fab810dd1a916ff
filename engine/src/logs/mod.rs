//! Consumers' logs: reading them once, and making invocations of them.

mod cache;
mod fetch;
mod insights;
mod plan;
mod report;
mod statistics;
mod stories;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

pub(crate) use fetch::{Reread, SETTLING_MS, USUAL_LAG_MS, Wanted, insights_cost};
use model::{Address, Function, Insights, LogQuery, LogReport, Result, Snapshot, Trigger};
use parking_lot::Mutex;
pub(crate) use stories::Sought;

use crate::memo::Memo;

#[derive(Default)]
pub(crate) struct Memory {
    reports: Memo<(Address, LogQuery), Result<Arc<LogReport>>>,
    insights: Mutex<HashMap<Address, Insights>>,
    /// The keys of groups that only Insights can read.
    infrequent_groups: Mutex<HashSet<String>>,
}

impl Memory {
    pub fn forget(&self) {
        self.reports.clear();
    }
}

/// Where one consumer logs.
#[derive(Clone, Debug)]
pub(crate) struct Source {
    pub group: String,
    /// None for a container worker.
    pub function: Option<Function>,
    pub trigger: Option<Trigger>,
}

impl Source {
    /// A function whose settings cannot be read is assumed to log where Lambda does by default.
    pub fn of_function(snapshot: &Snapshot, arn: &str) -> Self {
        let name = model::function_name(arn);
        let assumed = || Function {
            name: name.into(),
            log_group: format!("/aws/lambda/{name}"),
            timeout: 900,
            ..Function::default()
        };
        let function = snapshot.function(arn).cloned().unwrap_or_else(assumed);
        Self {
            group: function.log_group.clone(),
            function: Some(function),
            trigger: None,
        }
    }

    /// Every consumer of a queue.
    pub fn of_queue(snapshot: &Snapshot, queue: &str) -> Vec<Self> {
        let links = snapshot.links(queue);
        let functions = links.triggers.iter().map(|trigger| Self {
            trigger: Some(trigger.clone()),
            ..Self::of_function(snapshot, &trigger.function_arn)
        });
        functions
            .chain(links.worker_logs.iter().map(|group| Self {
                group: group.clone(),
                function: None,
                trigger: None,
            }))
            .collect()
    }

    /// The names of the queues that a function or a worker reads.
    pub fn queues_of<'a>(snapshot: &'a Snapshot, consumer: &str) -> HashSet<&'a str> {
        let triggers = snapshot
            .triggers
            .iter()
            .filter(|trigger| trigger.function() == model::function_name(consumer));
        let polled = snapshot
            .links
            .iter()
            .filter(|(_, links)| links.worker_logs.iter().any(|group| group == consumer));
        let triggered = triggers.map(|trigger| model::short_name(&trigger.queue_arn));
        triggered
            .chain(polled.map(|(queue, _)| queue.as_str()))
            .collect()
    }

    pub fn name(&self) -> &str {
        self.function
            .as_ref()
            .map_or(&self.group, |function| &function.name)
    }

    /// In a group that functions share, a stream's name has its function's before the version.
    fn owns(&self, stream: &str) -> bool {
        let owner = stream
            .splitn(4, '/')
            .nth(3)
            .and_then(|rest| rest.split_once('['))
            .map(|(owner, _)| owner);
        self.function.as_ref().is_none_or(|function| {
            owner.is_none_or(|owner| owner.is_empty() || owner == function.name)
        })
    }
}
