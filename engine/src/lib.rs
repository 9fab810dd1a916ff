//! All that Nixie knows and does. Pages, the API and the command line are thin faces of [`Engine`], and every
//! method that they call takes the [`Actor`](model::Actor) who is asking.

mod access;
mod account;
mod audit;
mod aws;
mod clock;
pub mod config;
mod iam;
mod jobs;
mod logs;
mod memo;
mod sessions;
mod store;
mod stored_queues;
mod sweep;
mod transfer;
mod triage;
mod watch;

use std::{ops::Deref, path::Path, sync::Arc};

pub use aws_config::SdkConfig;
pub use clock::now;
pub use config::Config;
pub use evidence::{payload, search};
pub use iam::{Permission, iam_policy};
use model::Result;
pub use sessions::{Identity, Token};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
pub use transfer::{Format, Matches, check_file_size};
pub use triage::{Freshness, PATIENT, ScanOptions, Spot};
pub use watch::{
    AccountView, Checks, ConsumerView, NodeKind, Pipeline, PipelineNode, QueuePage, QueueView,
    Status,
};

#[derive(Clone)]
pub struct Engine(Arc<State>);

pub struct State {
    pub config: Config,
    store: store::Store,
    accounts: Vec<Arc<account::Account>>,
    masks: payload::Masks,
    triage: triage::Memory,
    logs: logs::Memory,
    watch: watch::Memory,
    /// Scans and jobs, which must release what they hold before the process ends.
    holders: TaskTracker,
    stopping: CancellationToken,
}

impl Deref for Engine {
    type Target = State;

    fn deref(&self) -> &State {
        &self.0
    }
}

impl Engine {
    /// Opens the store. Nothing is asked of AWS until it is needed.
    ///
    /// With `sdk`, every account uses those settings, and the environment and `~/.aws` are never read.
    pub fn open(config: Config, data_dir: &Path, sdk: Option<SdkConfig>) -> Result<Self> {
        if sdk.is_none() {
            aws::load_certificates_ahead();
        }
        let accounts = config
            .accounts()
            .into_iter()
            .map(|a| Arc::new(account::Account::new(a, &config, sdk.clone())));
        Ok(Self(Arc::new(State {
            store: store::Store::open(data_dir)?,
            accounts: accounts.collect(),
            masks: payload::Masks::new(&config.mask)?,
            config,
            triage: Default::default(),
            logs: Default::default(),
            watch: Default::default(),
            holders: TaskTracker::new(),
            stopping: CancellationToken::new(),
        })))
    }

    pub fn data_dir(&self) -> &Path {
        &self.store.dir
    }

    /// For what people type, which may quote a payload.
    pub fn masked(&self, text: &str) -> String {
        self.masks.text(text).into()
    }

    /// Stops scans and jobs, and returns once they have released what they hold.
    pub async fn stop(&self) {
        self.stopping.cancel();
        self.holders.close();
        self.holders.wait().await;
    }

    /// None if the engine is stopped first.
    pub async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.stopping
            .run_until_cancelled(work)
            .await
            .filter(|_| !self.stopping.is_cancelled())
    }
}

/// Makes ring the process's TLS provider, as it is the SDK's.
#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, but aws-lc adds minutes to a cold build"
)]
pub fn install_tls() {
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// An HTTP client for what is not AWS: webhooks and the identity provider.
pub fn http_client() -> Result<reqwest::Client> {
    install_tls();
    let client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
    client
        .timeout(std::time::Duration::from_secs(10))
        .build()
        .map_err(|error| {
            let remedy =
                "Install the system's certificate authorities (the ca-certificates package).";
            model::ErrorKind::Unreachable.error(format!("Could not set up HTTPS: {error}."), remedy)
        })
}

/// Runs disk or CPU work off the async threads. A panic there carries on here.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    joined(tokio::task::spawn_blocking(work).await).await
}

pub(crate) async fn joined<T>(result: Result<T, tokio::task::JoinError>) -> T {
    match result.map_err(|error| error.try_into_panic()) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and will drop the caller too.
        Err(Err(_)) => std::future::pending().await,
    }
}
