//! Every call that Nixie makes to AWS, in Nixie's own types.
//!
//! The SDK's futures are tens of kilobytes each, so they are boxed here and do not swell every caller's.

mod errors;
mod lambda;
mod logs;
mod messages;
mod metrics;
mod pace;
mod queues;
mod s3;
mod sns;

use std::{
    collections::BTreeMap,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use aws_config::{
    BehaviorVersion, Region, SdkConfig,
    environment::EnvironmentVariableRegionProvider,
    meta::region::RegionProviderChain,
    profile::{ProfileFileCredentialsProvider, ProfileFileRegionProvider},
    provider_config::ProviderConfig,
    retry::RetryConfig,
    sts::AssumeRoleProvider,
    timeout::TimeoutConfig,
};
use aws_sdk_sqs::{
    config::{SharedCredentialsProvider, StalledStreamProtectionConfig},
    error::{ProvideErrorMetadata, SdkError},
};
use aws_smithy_http_client::{Connector, proxy::ProxyConfig, tls};
pub(crate) use logs::{Event, LogPage, QueryAnswer};
pub(crate) use messages::{EntryResult, Outgoing, Refusal};
pub(crate) use metrics::Metric;
use model::{ErrorKind, Result, Usage};
pub(crate) use pace::Pace;
use parking_lot::Mutex;
pub(crate) use queues::region_and_owner;

use crate::config;

/// Calls by IAM action. It outlives the clients, which are rebuilt when credentials fail.
pub(crate) type Meter = Arc<Mutex<BTreeMap<&'static str, Usage>>>;

pub(crate) struct Aws {
    sdk: SdkConfig,
    /// For reads, which the SDK may repeat.
    sqs: aws_sdk_sqs::Client,
    /// For calls on messages. A silent repeat could hide or duplicate one, so Nixie retries these itself.
    sqs_once: aws_sdk_sqs::Client,
    lambda: OnceLock<aws_sdk_lambda::Client>,
    logs: OnceLock<aws_sdk_cloudwatchlogs::Client>,
    s3: OnceLock<aws_sdk_s3::Client>,
    log_pace: Pace,
    meter: Meter,
    credentials_failed: AtomicBool,
}

fn timeouts(seconds: u64) -> TimeoutConfig {
    TimeoutConfig::builder()
        .connect_timeout(Duration::from_secs(3))
        .operation_timeout(Duration::from_secs(seconds))
        .build()
}

const TLS: tls::Provider = tls::Provider::Rustls(tls::rustls_provider::CryptoMode::Ring);

/// Reading the system's certificates takes as long as a call to AWS, so it starts while the store is opened.
pub(crate) fn load_certificates_ahead() {
    std::thread::spawn(|| Connector::builder().tls_provider(TLS).build());
}

/// The standard chain, narrowed by what the account's configuration sets.
async fn load(account: &config::Account) -> SdkConfig {
    let http =
        aws_smithy_http_client::Builder::new().build_with_connector_fn(|settings, components| {
            let mut connector = Connector::builder().proxy_config(ProxyConfig::from_env());
            connector
                .set_connector_settings(settings.cloned())
                .set_sleep_impl(components.and_then(|c| c.sleep_impl()));
            connector.tls_provider(TLS).build()
        });
    let mut loader = aws_config::defaults(BehaviorVersion::latest())
        .http_client(http.clone())
        .timeout_config(timeouts(8));
    let mut region = account.region.clone().map(Region::new);
    // The chain puts the environment's keys and region before any profile's, which would make all accounts one.
    if let Some(profile) = &account.profile {
        let own = ProfileFileRegionProvider::builder()
            .profile_name(profile)
            .build();
        region = RegionProviderChain::first_try(region)
            .or_else(own)
            .or_else(EnvironmentVariableRegionProvider::new())
            .region()
            .await;
        let settings =
            ProviderConfig::without_region().with_behavior_version(Some(BehaviorVersion::latest()));
        let settings = settings
            .with_region(region.clone())
            .with_http_client(http)
            .with_timeout_config(timeouts(8));
        let credentials = ProfileFileCredentialsProvider::builder()
            .configure(&settings)
            .profile_name(profile);
        loader = loader
            .profile_name(profile)
            .credentials_provider(credentials.build());
    }
    if let Some(region) = region {
        loader = loader.region(region);
    }
    if let Some(endpoint) = &account.endpoint {
        loader = loader.endpoint_url(endpoint);
    }
    let sdk = loader.load().await;
    let Some(role) = &account.role_arn else {
        return sdk;
    };
    let mut assume = AssumeRoleProvider::builder(role)
        .session_name("nixie")
        .configure(&sdk);
    if let Some(id) = &account.external_id {
        assume = assume.external_id(id);
    }
    sdk.into_builder()
        .credentials_provider(SharedCredentialsProvider::new(assume.build().await))
        .build()
}

impl Aws {
    pub async fn connect(
        account: &config::Account,
        given: Option<SdkConfig>,
        meter: Meter,
    ) -> Result<Self> {
        let sdk = match given {
            Some(sdk) => sdk,
            None => Box::pin(load(account)).await,
        };
        if sdk.region().is_none() {
            let remedy = "Set AWS_REGION (for example eu-west-1), or give your profile a region.";
            return Err(ErrorKind::Credentials.error("No AWS region is set.", remedy));
        }
        let sdk = sdk
            .into_builder()
            .retry_config(
                RetryConfig::standard()
                    .with_max_attempts(4)
                    .with_initial_backoff(Duration::from_millis(100)),
            )
            .timeout_config(timeouts(8))
            .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
            .build();
        let once = aws_sdk_sqs::config::Builder::from(&sdk)
            .retry_config(RetryConfig::disabled())
            .timeout_config(timeouts(15));
        Ok(Self {
            sqs: aws_sdk_sqs::Client::new(&sdk),
            sqs_once: aws_sdk_sqs::Client::from_conf(once.build()),
            lambda: OnceLock::new(),
            logs: OnceLock::new(),
            s3: OnceLock::new(),
            // FilterLogEvents has a quota of 5 to 25 calls a second, which the whole account shares.
            log_pace: Pace::at_most(4.0),
            sdk,
            meter,
            credentials_failed: AtomicBool::new(false),
        })
    }

    pub fn region(&self) -> Option<String> {
        self.sdk.region().map(ToString::to_string)
    }

    pub fn endpoint(&self) -> &str {
        self.sdk
            .endpoint_url()
            .map_or("aws", |url| url.trim_end_matches('/'))
    }

    /// The SDK reads a credentials file once, so renewed keys take new clients.
    pub fn needs_reconnecting(&self) -> bool {
        self.credentials_failed.load(Ordering::Relaxed)
    }

    /// Counts a finished call, and words its failure.
    fn note<T, E>(
        &self,
        action: &'static str,
        resource: &str,
        result: Result<T, SdkError<E>>,
    ) -> Result<T>
    where
        E: ProvideErrorMetadata + std::error::Error + 'static,
    {
        let result = result.map_err(|error| errors::explain(action, resource, &error));
        let problem = result
            .as_ref()
            .err()
            .filter(|error| error.kind != ErrorKind::NotFound);
        if problem.is_some_and(|error| error.kind == ErrorKind::Credentials) {
            self.credentials_failed.store(true, Ordering::Relaxed);
        }
        let mut meter = self.meter.lock();
        let usage = meter.entry(action).or_default();
        (usage.calls, usage.units, usage.problem) =
            (usage.calls + 1, usage.units + 1, problem.cloned());
        result
    }
}
