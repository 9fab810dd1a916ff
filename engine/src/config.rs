//! The configuration file, and the `NIXIE__…` variables that override it.

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    path::{Path, PathBuf},
    time::Duration,
};

use model::{AlertRule, Error, ErrorKind, Grant, Result};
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
        Self { tokens: false, oidc: None, proxy: None, session_length: DAY / 2 }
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
        matches(&self.name, queue) && self.account.as_ref().is_none_or(|pattern| matches(pattern, account))
    }
}

pub(crate) fn matches(pattern: &str, name: &str) -> bool {
    pattern == "*" || WildMatch::new(pattern).matches(name)
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Mask {
    pub paths: Vec<String>,
    pub attributes: Vec<String>,
    pub patterns: Vec<String>,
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

fn invalid(message: String) -> Error {
    ErrorKind::Invalid.error(message, "See docs/configuration.md.")
}

impl Config {
    pub fn load(file: Option<&Path>, variables: impl Iterator<Item = (String, String)>) -> Result<Self> {
        let name = file.map(|file| file.display().to_string()).unwrap_or_default();
        let text = file.map(crate::transfer::read_text).transpose();
        let text = text.map_err(|error| invalid(format!("Could not read {name}: {error}.")))?.unwrap_or_default();
        // The library's own report quotes the line, which may hold a secret.
        let at_line = |error: toml::de::Error| {
            let line = error.span().map_or(1, |span| text[..span.start].matches('\n').count() + 1);
            invalid(format!("{name}, line {line}: {}.", error.message().trim()))
        };
        toml::from_str::<Self>(&text).map_err(at_line)?;
        let mut table: toml::Table = toml::from_str(&text).map_err(at_line)?;
        for (variable, value) in variables {
            let Some(key) = variable.strip_prefix("NIXIE__").map(str::to_lowercase) else { continue };
            let mut path: Vec<&str> = key.split("__").collect();
            let last = path.pop().unwrap_or_default();
            let parent = path
                .into_iter()
                .try_fold(&mut table, |t, part| t.entry(part).or_insert(toml::Table::new().into()).as_table_mut());
            let parent =
                parent.ok_or_else(|| invalid(format!("{variable} reaches inside a setting that is not a table.")))?;
            let is_text = last.ends_with("_id") || last.ends_with("_secret");
            parent.insert(last.into(), value.parse().ok().filter(|_| !is_text).unwrap_or(toml::Value::String(value)));
        }
        let config: Self = table.try_into().map_err(|error| {
            invalid(format!("A NIXIE__ variable is wrong: {}.", error.to_string().trim().replace('\n', " ")))
        })?;
        config.flaw().map_or(Ok(config), |flaw| Err(invalid(flaw)))
    }

    fn flaw(&self) -> Option<String> {
        let mut names = std::collections::HashSet::new();
        let known = |to: &str| ["user:", "group:", "token:"].iter().any(|kind| to.starts_with(kind));
        if let Some(account) =
            self.account.iter().find(|account| account.name.is_empty() || !names.insert(&account.name))
        {
            Some(format!("Each account needs a name of its own, and “{}” is not one.", account.name))
        } else if let Some(grant) = self.grant.iter().find(|grant| !known(&grant.to)) {
            Some(format!("The grant to “{}” must start with user:, group: or token:.", grant.to))
        } else if self.server.tls_certificate.is_some() != self.server.tls_key.is_some() {
            Some("TLS needs both server.tls_certificate and server.tls_key.".into())
        } else if self.sign_in.oidc.is_some() && self.server.public_url.is_none() {
            Some("OpenID Connect needs server.public_url, for the provider to send people back to.".into())
        } else if self.queue.iter().flat_map(|rule| &rule.logs_link).any(|link| !link.starts_with("http")) {
            Some("A logs_link must start with http:// or https://.".into())
        } else {
            None
        }
    }

    pub fn accounts(&self) -> Vec<Account> {
        if self.account.is_empty() {
            vec![Account { name: "default".into(), ..Account::default() }]
        } else {
            self.account.clone()
        }
    }

    pub(crate) fn rules<'a>(&'a self, account: &'a str, queue: &'a str) -> impl Iterator<Item = &'a QueueRule> {
        self.queue.iter().filter(move |rule| rule.applies(account, queue))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(text: &str, variables: &[(&str, &str)]) -> Result<Config> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        Config::load(Some(file.path()), variables.iter().map(|(k, v)| (k.to_string(), v.to_string())))
    }

    #[test]
    fn a_mistake_is_refused_with_its_line() {
        let error = |text| load(text, &[]).err().unwrap().message;
        assert!(error("read_only = true\n\n[server]\nlisen = 1").contains("line 4: unknown field `lisen`"));
        assert!(error("\nkeep_archive = \"soon\"").contains("line 2"));
    }

    #[test]
    fn variables_override_the_file_and_can_stand_alone() {
        let grants = r#"[{to = "group:sre", role = "operator"}]"#;
        let variables = [("NIXIE__SIGN_IN__TOKENS", "true"), ("NIXIE__KEEP_ARCHIVE", "2d"), ("NIXIE__GRANT", grants)];
        let config = load("\u{feff}keep_archive = \"1d\"\r\n", &variables).unwrap();
        assert!(config.sign_in.tokens);
        assert_eq!((config.keep_archive, config.grant[0].to.as_str()), (2 * DAY, "group:sre"));
        assert!(load("", &[("NIXIE__READONLY", "true")]).err().unwrap().message.contains("readonly"));
    }
}
