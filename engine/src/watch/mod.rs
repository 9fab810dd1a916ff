//! Watching, which never receives a message: polling, history, verdicts, checks and alerts.

mod alerts;
mod auto_scan;
mod checks;
mod history;
mod hushes;
mod map;
mod metrics;
mod notices;
mod overview;
mod poller;
mod rules;
mod status;
mod tasks;
mod verdict;

use std::{collections::HashMap, sync::Arc};

pub use checks::Checks;
pub use map::{NodeKind, Pipeline, PipelineNode};
use model::{MoveTask, Result};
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
    surveys: Memo<String, ()>,
    /// By account, and a digest of the settings that were probed.
    probes: Memo<(String, u64), Arc<checks::Probed>>,
    tasks: tasks::Tasks,
    /// By account, then function. Only functions whose queues show some life are here.
    health: Mutex<HashMap<String, Arc<HashMap<String, Health>>>>,
}

impl Memory {
    fn health(&self, account: &str) -> Arc<HashMap<String, Health>> {
        self.health.lock().get(account).cloned().unwrap_or_default()
    }
}
