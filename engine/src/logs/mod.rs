//! Consumers' logs: reading them once, and making invocations of them.

mod assemble;
mod cache;
mod line;
mod report;
mod statistics;
mod trace;

use std::sync::Arc;

pub(crate) use cache::{Span, merge};
pub(crate) use line::{logged_fault, pattern};
use model::{Address, Fault, Function, Insights, LogQuery, LogReport, Result, Snapshot, Trigger};

use crate::memo::Memo;

#[derive(Default)]
pub(crate) struct Memory {
    reports: Memo<(Address, LogQuery), Result<Arc<LogReport>>>,
    insights: parking_lot::Mutex<std::collections::HashMap<Address, Insights>>,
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

/// `Type: message`, or whichever of the two there is.
pub(crate) fn describe(fault: &Fault) -> String {
    [&fault.kind, &fault.message]
        .into_iter()
        .flatten()
        .filter(|part| !part.is_empty())
        .cloned()
        .collect::<Vec<_>>()
        .join(": ")
}
