//! The configuration file, and the `NIXIE__…` variables that override it.

mod load;

use std::{collections::BTreeMap, net::SocketAddr, path::PathBuf, time::Duration};

pub use evidence::payload::MaskSettings as Mask;
use model::{AlertRule, Grant};
use serde::Deserialize;
use url::Url;
use wildmatch::WildMatch;

const DAY: Duration = Duration::from_secs(86_400);

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub data_dir: Option<PathBuf>,
    /// Declares that the data directory outlives the process and its host, which custody needs.
    pub durable_data_dir: bool,
    pub read_only: bool,
    #[serde(with = "humantime_serde")]
    pub keep_archive: Duration,
    pub cache_limit_mb: u64,
    pub json_logs: bool,
    pub server: Server,
    pub sign_in: SignIn,
    pub grant: Vec<Grant>,
    pub account: Vec<Account>,
    pub queue: Vec<QueueRule>,
    pub mask: Mask,
    pub alerts: Alerts,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            data_dir: None,
            durable_data_dir: false,
            read_only: false,
            keep_archive: 14 * DAY,
            cache_limit_mb: 4096,
            json_logs: false,
            server: Server::default(),
            sign_in: SignIn::default(),
            grant: Vec::new(),
            account: Vec::new(),
            queue: Vec::new(),
            mask: Mask::default(),
            alerts: Alerts::default(),
        }
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Server {
    pub listen: Option<SocketAddr>,
    /// What people type to reach Nixie. Its path is the sub-path that Nixie serves under.
    pub public_url: Option<Url>,
    pub tls_certificate: Option<PathBuf>,
    pub tls_key: Option<PathBuf>,
}

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SignIn {
    pub tokens: bool,
    pub oidc: Option<Oidc>,
    pub proxy: Option<Proxy>,
    #[serde(with = "humantime_serde")]
    pub session_length: Duration,
}

impl Default for SignIn {
    fn default() -> Self {
        Self {
            tokens: false,
            oidc: None,
            proxy: None,
            session_length: DAY / 2,
        }
    }
}

impl SignIn {
    pub fn is_on(&self) -> bool {
        self.tokens || self.oidc.is_some() || self.proxy.is_some()
    }
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Oidc {
    pub issuer: String,
    pub client_id: String,
    pub client_secret: Option<String>,
    pub name_claim: Option<String>,
    pub groups_claim: Option<String>,
    #[serde(default)]
    pub scopes: Vec<String>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Proxy {
    #[serde(deserialize_with = "load::networks")]
    pub trusted: Vec<ipnet::IpNet>,
    pub user_header: String,
    pub groups_header: Option<String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Account {
    pub name: String,
    pub profile: Option<String>,
    pub region: Option<String>,
    pub role_arn: Option<String>,
    pub external_id: Option<String>,
    pub endpoint: Option<String>,
    #[serde(default)]
    pub production: bool,
    /// Name patterns. Empty means every queue.
    #[serde(default)]
    pub queues: Vec<String>,
    #[serde(default)]
    pub tags: BTreeMap<String, String>,
}

/// What Nixie cannot discover about the queues whose name matches.
#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct QueueRule {
    pub name: String,
    pub account: Option<String>,
    pub dead_letter: Option<bool>,
    /// The queue that its messages came from, for a framework's error queue.
    pub source: Option<String>,
    #[serde(default)]
    pub counts_only: bool,
    #[serde(default)]
    pub auto_scan: bool,
    #[serde(default)]
    pub log_groups: Vec<String>,
    pub logs_link: Option<String>,
    pub runbook: Option<Url>,
}

impl QueueRule {
    pub(crate) fn applies(&self, account: &str, queue: &str) -> bool {
        matches(&self.name, queue)
            && self
                .account
                .as_ref()
                .is_none_or(|pattern| matches(pattern, account))
    }
}

pub(crate) fn matches(pattern: &str, name: &str) -> bool {
    pattern == "*" || WildMatch::new(pattern).matches(name)
}

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Alerts {
    pub webhooks: Vec<Url>,
    pub off: Vec<AlertRule>,
    #[serde(with = "humantime_serde")]
    pub expiry_within: Duration,
    #[serde(with = "humantime_serde")]
    pub backlog_older_than: Duration,
    pub error_percent: u8,
    /// Unset by default, since watching cold starts means reading every consumer's logs.
    pub cold_start_percent: Option<u8>,
}

impl Default for Alerts {
    fn default() -> Self {
        Self {
            webhooks: Vec::new(),
            off: Vec::new(),
            expiry_within: DAY,
            backlog_older_than: Duration::from_secs(900),
            error_percent: 25,
            cold_start_percent: None,
        }
    }
}

impl Config {
    pub fn accounts(&self) -> Vec<Account> {
        if self.account.is_empty() {
            vec![Account {
                name: "default".into(),
                ..Account::default()
            }]
        } else {
            self.account.clone()
        }
    }

    pub(crate) fn rules<'a>(
        &'a self,
        account: &'a str,
        queue: &'a str,
    ) -> impl Iterator<Item = &'a QueueRule> {
        self.queue
            .iter()
            .filter(move |rule| rule.applies(account, queue))
    }
}
