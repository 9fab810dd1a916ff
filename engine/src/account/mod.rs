//! One account and region: its clients, and the snapshot of what is in it.

mod attention;
mod links;
mod refresh;

use std::{collections::BTreeMap, sync::Arc};

use aws_config::SdkConfig;
use model::{AccountLabel, Queue, Result, Snapshot, Time};
use parking_lot::{Mutex, RwLock};

use crate::{
    Config,
    aws::{Aws, Meter},
    clock, config,
};

pub(crate) struct Account {
    pub config: config::Account,
    pub meter: Meter,
    pub opened_at: Time,
    rules: Vec<config::QueueRule>,
    given: Option<SdkConfig>,
    aws: tokio::sync::Mutex<Option<Arc<Aws>>>,
    endpoint: RwLock<String>,
    triggers_read_at: tokio::sync::Mutex<Option<Time>>,
    snapshot: RwLock<Arc<Snapshot>>,
    pub attention: Mutex<attention::Attention>,
}

impl Account {
    pub fn new(config: config::Account, all: &Config, given: Option<SdkConfig>) -> Self {
        let account = AccountLabel {
            name: config.name.clone(),
            production: config.production,
            ..AccountLabel::default()
        };
        Self {
            config,
            meter: Meter::default(),
            opened_at: clock::now(),
            rules: all.queue.clone(),
            given,
            aws: Default::default(),
            endpoint: Default::default(),
            triggers_read_at: Default::default(),
            snapshot: RwLock::new(Arc::new(Snapshot {
                account,
                ..Snapshot::default()
            })),
            attention: Default::default(),
        }
    }

    pub fn name(&self) -> &str {
        &self.config.name
    }

    pub async fn aws(&self) -> Result<Arc<Aws>> {
        let mut slot = self.aws.lock().await;
        if let Some(aws) = slot.as_ref().filter(|aws| !aws.needs_reconnecting()) {
            return Ok(aws.clone());
        }
        let aws =
            Arc::new(Aws::connect(&self.config, self.given.clone(), self.meter.clone()).await?);
        *self.endpoint.write() = aws.endpoint().into();
        self.update(|snapshot| snapshot.account.region = aws.region());
        Ok(slot.insert(aws).clone())
    }

    /// What the store knows a queue or log group by, so that equal names elsewhere never mix with it.
    pub fn key(&self, queue: &Queue) -> String {
        self.key_of(&queue.arn)
    }

    pub fn key_of(&self, arn: &str) -> String {
        format!("{} {arn}", self.endpoint.read())
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshot.read().clone()
    }

    pub fn update(&self, change: impl FnOnce(&mut Snapshot)) {
        change(Arc::make_mut(&mut self.snapshot.write()));
    }

    /// As [`Self::update`], for changes to what is connected to what.
    fn rewire(&self, change: impl FnOnce(&mut Snapshot)) {
        self.update(|snapshot| {
            change(snapshot);
            snapshot.links = links::derive(snapshot, &self.rules);
        });
    }

    /// Whether the account's name and tag filters let this queue in.
    pub fn includes(&self, queue: &Queue) -> bool {
        self.lets_in(&queue.name, &queue.tags)
    }

    pub fn lets_in(&self, name: &str, tags: &BTreeMap<String, String>) -> bool {
        self.includes_name(name)
            && self
                .config
                .tags
                .iter()
                .all(|(key, value)| tags.get(key) == Some(value))
    }

    pub fn has_filters(&self) -> bool {
        !self.config.queues.is_empty() || !self.config.tags.is_empty()
    }

    fn includes_name(&self, name: &str) -> bool {
        self.config.queues.is_empty()
            || self
                .config
                .queues
                .iter()
                .any(|pattern| config::matches(pattern, name))
    }
}
