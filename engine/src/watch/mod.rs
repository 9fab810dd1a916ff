//! Watching, which never receives a message: polling, history, verdicts, checks and alerts.

mod alerts;
mod checks;
mod history;
mod hushes;
mod map;
mod notices;
mod overview;
mod poller;
mod status;
mod verdict;

use std::{collections::HashMap, sync::Arc};

pub use map::{NodeKind, Pipeline, PipelineNode};
use model::{Finding, MoveTask, Result};
pub use overview::{AccountView, ConsumerView, QueuePage, QueueView};
use parking_lot::Mutex;
pub use status::Status;

use crate::memo::Memo;

/// A function's last quarter of an hour, from CloudWatch.
#[derive(Clone, Copy, Default)]
pub struct Health {
    pub invocations: f64,
    pub errors: f64,
    pub throttles: f64,
}

type Points = Arc<Vec<Vec<(i64, f64)>>>;

#[derive(Default)]
pub(crate) struct Memory {
    pub move_tasks: Memo<String, Option<Vec<MoveTask>>>,
    metrics: Memo<(String, i64), Result<Points>>,
    findings: Memo<String, Arc<Vec<Finding>>>,
    /// By account, then function. Only functions whose queues show some life are here.
    health: Mutex<HashMap<String, Arc<HashMap<String, Health>>>>,
}

impl Memory {
    fn health(&self, account: &str) -> Arc<HashMap<String, Health>> {
        self.health.lock().get(account).cloned().unwrap_or_default()
    }
}
