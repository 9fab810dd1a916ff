//! Reads the configuration, and refuses a mistake by its line without quoting what may be a secret.

use std::{collections::HashSet, net::IpAddr, path::Path};

use ipnet::IpNet;
use model::{Error, ErrorKind, Result};
use regex::Regex;
use serde::{Deserialize, Deserializer, de::Error as _};
use toml::de::{DeTable, DeValue};
use url::Url;

use super::{Config, matches};

/// A bare address is a network of one.
pub(super) fn networks<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<IpNet>, D::Error> {
    let network = |text: String| {
        text.parse::<IpAddr>()
            .map(IpNet::from)
            .or_else(|_| text.parse())
            .map_err(D::Error::custom)
    };
    Vec::deserialize(deserializer)?
        .into_iter()
        .map(network)
        .collect()
}

/// The library's reports quote the value that they refuse.
fn without_values(report: &str) -> String {
    let value = Regex::new(r#""(?:[^"\\]|\\.)*"|`[0-9]+`"#).expect("the pattern is valid");
    value.replace_all(report.trim(), "…").replace('\n', " ")
}

/// Where the value of a key such as `account.1.name` starts.
fn position(text: &str, key: &str) -> Option<usize> {
    let root = DeValue::Table(DeTable::parse(text).ok()?.into_inner());
    let (_, span) = key.split('.').try_fold((&root, 0..0), |(value, _), part| {
        let inner = part
            .parse::<usize>()
            .map_or_else(|_| value.get(part), |at| value.get(at))?;
        Some((inner.get_ref(), inner.span()))
    })?;
    Some(span.start)
}

fn is_web_address(text: &str) -> bool {
    Url::parse(text).is_ok_and(|url| matches!(url.scheme(), "http" | "https"))
}

fn is_spelt_with(text: &str, marks: &str) -> bool {
    !text.is_empty()
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
}

fn is_name_pattern(text: &str) -> bool {
    is_spelt_with(text, "-_.*?")
}

fn invalid(message: String) -> Error {
    ErrorKind::Invalid.error(message, "See docs/configuration.md.")
}

impl Config {
    pub fn load(
        file: Option<&Path>,
        variables: impl Iterator<Item = (String, String)>,
    ) -> Result<Self> {
        let name = file
            .map(|file| file.display().to_string())
            .unwrap_or_default();
        let text = file.map(crate::transfer::read_text).transpose();
        let text = text
            .map_err(|error| invalid(format!("Could not read {name}: {error}.")))?
            .unwrap_or_default();
        let line = |at: usize| format!("{name}, line {}", text[..at].matches('\n').count() + 1);
        let at_line = |error: toml::de::Error| {
            invalid(format!(
                "{}: {}.",
                line(error.span().map_or(0, |span| span.start)),
                without_values(error.message())
            ))
        };
        let mut table: toml::Table = toml::from_str(&text).map_err(at_line)?;
        let mut overridden = Vec::new();
        for (variable, value) in variables {
            let Some(key) = variable.strip_prefix("NIXIE__").map(str::to_lowercase) else {
                continue;
            };
            overridden.push((key.replace("__", "."), variable.clone()));
            let mut path: Vec<&str> = key.split("__").collect();
            let last = path.pop().unwrap_or_default();
            let parent = path.into_iter().try_fold(&mut table, |t, part| {
                t.entry(part)
                    .or_insert(toml::Table::new().into())
                    .as_table_mut()
            });
            let parent = parent.ok_or_else(|| {
                invalid(format!(
                    "{variable} reaches inside a setting that is not a table."
                ))
            })?;
            let is_text = last.ends_with("_id") || last.ends_with("_secret");
            parent.insert(
                last.into(),
                value
                    .parse()
                    .ok()
                    .filter(|_| !is_text)
                    .unwrap_or(toml::Value::String(value)),
            );
        }
        // Only the file alone can give a mistake's line. What it lacks, a variable may have supplied.
        let config: Self =
            table
                .try_into()
                .map_err(|error| match toml::from_str::<Self>(&text) {
                    Err(own) if own.message() == error.message() || overridden.is_empty() => {
                        at_line(own)
                    }
                    _ => invalid(format!(
                        "With the NIXIE__ variables, a setting is wrong: {}.",
                        without_values(&error.to_string())
                    )),
                })?;
        let Some((key, why)) = config.flaw() else {
            return Ok(config);
        };
        let variable = overridden
            .into_iter()
            .find(|(set, _)| key.starts_with(set))
            .map(|(_, variable)| variable);
        let place = variable
            .or_else(|| position(&text, &key).map(line))
            .unwrap_or("The NIXIE__ variables".into());
        let key = key
            .split('.')
            .filter(|part| part.parse::<usize>().is_err())
            .collect::<Vec<_>>()
            .join(".");
        Err(invalid(format!("{place}: {key} {why}.")))
    }

    /// A key whose value has the right type and cannot work, and why.
    fn flaw(&self) -> Option<(String, String)> {
        const WEB: &str = "must start with http:// or https://";
        const NAME: &str = "must be a queue's name, in which * stands for anything, and not a URL, an ARN or a list";
        const NO_ACCOUNT: &str = "matches no account's name";
        let (mut flaws, mut names, accounts) = (Vec::new(), HashSet::new(), self.accounts());
        let mut need = |holds: bool, key: &str, why: &str| {
            flaws.extend((!holds).then(|| (key.to_owned(), why.to_owned())))
        };
        let names_account = |pattern: &str| {
            accounts
                .iter()
                .any(|account| matches(pattern, &account.name))
        };
        for (at, account) in self.account.iter().enumerate() {
            need(
                !account.name.is_empty() && names.insert(&account.name),
                &format!("account.{at}.name"),
                "must be a name that no other account has",
            );
            need(
                account.endpoint.as_deref().is_none_or(is_web_address),
                &format!("account.{at}.endpoint"),
                WEB,
            );
            need(
                account.region.as_ref().is_none_or(|region| {
                    is_spelt_with(region, "-") && *region == region.to_lowercase()
                }),
                &format!("account.{at}.region"),
                "must be a region's code, such as eu-west-1",
            );
            need(
                account
                    .role_arn
                    .as_ref()
                    .is_none_or(|arn| arn.starts_with("arn:") && arn.contains(":role/")),
                &format!("account.{at}.role_arn"),
                "must be a role's ARN",
            );
            need(
                account.external_id.is_none() || account.role_arn.is_some(),
                &format!("account.{at}.external_id"),
                "needs role_arn",
            );
            need(
                account.queues.iter().all(|name| is_name_pattern(name)),
                &format!("account.{at}.queues"),
                NAME,
            );
        }
        for (at, grant) in self.grant.iter().enumerate() {
            let known = ["user:", "group:", "token:"]
                .iter()
                .find_map(|kind| grant.to.strip_prefix(kind));
            let known = known.is_some_and(|name| !name.is_empty() && name.trim() == name);
            need(
                known,
                &format!("grant.{at}.to"),
                "must be user:, group: or token:, and then a name with no space around it",
            );
            need(
                is_name_pattern(&grant.queues),
                &format!("grant.{at}.queues"),
                NAME,
            );
            need(
                names_account(&grant.accounts),
                &format!("grant.{at}.accounts"),
                NO_ACCOUNT,
            );
        }
        for (at, rule) in self.queue.iter().enumerate() {
            need(
                is_name_pattern(&rule.name),
                &format!("queue.{at}.name"),
                NAME,
            );
            need(
                rule.account.as_deref().is_none_or(names_account),
                &format!("queue.{at}.account"),
                NO_ACCOUNT,
            );
            need(
                rule.logs_link.as_deref().is_none_or(is_web_address),
                &format!("queue.{at}.logs_link"),
                WEB,
            );
            need(
                rule.runbook
                    .as_ref()
                    .is_none_or(|url| is_web_address(url.as_str())),
                &format!("queue.{at}.runbook"),
                WEB,
            );
        }
        for (at, name) in self.mask.attributes.iter().enumerate() {
            need(
                is_spelt_with(name, "-_."),
                &format!("mask.attributes.{at}"),
                "must each be one attribute's name",
            );
        }
        for (at, path) in self.mask.paths.iter().enumerate() {
            need(
                crate::payload::Path::parse(path).is_ok(),
                &format!("mask.paths.{at}"),
                "must be paths such as $.customer.id or $.lines[*].sku",
            );
        }
        for (at, pattern) in self.mask.patterns.iter().enumerate() {
            let (regex, key) = (
                Regex::new(pattern).map_err(|error| error.to_string()),
                format!("mask.patterns.{at}"),
            );
            let last_line = regex
                .as_ref()
                .err()
                .and_then(|why| why.lines().last())
                .unwrap_or_default();
            need(
                regex.is_ok(),
                &key,
                &format!("must be regular expressions ({last_line})"),
            );
            need(
                !regex.is_ok_and(|regex| regex.is_match("")),
                &key,
                "must not match the empty string",
            );
        }
        let (server, sign_in, alerts) = (&self.server, &self.sign_in, &self.alerts);
        need(
            server
                .public_url
                .as_ref()
                .is_none_or(|url| is_web_address(url.as_str())),
            "server.public_url",
            WEB,
        );
        need(
            server.tls_certificate.is_none() || server.tls_key.is_some(),
            "server.tls_certificate",
            "needs server.tls_key too",
        );
        need(
            server.tls_key.is_none() || server.tls_certificate.is_some(),
            "server.tls_key",
            "needs server.tls_certificate too",
        );
        need(
            sign_in.oidc.is_none() || server.public_url.is_some(),
            "sign_in.oidc",
            "needs server.public_url, for the provider to send people back to",
        );
        need(
            sign_in
                .oidc
                .as_ref()
                .is_none_or(|oidc| is_web_address(&oidc.issuer)),
            "sign_in.oidc.issuer",
            WEB,
        );
        need(
            sign_in.session_length.as_secs() > 0,
            "sign_in.session_length",
            "must be a second or more",
        );
        if let Some(proxy) = &sign_in.proxy {
            need(
                !proxy.trusted.is_empty()
                    && proxy.trusted.iter().all(|network| network.prefix_len() > 0),
                "sign_in.proxy.trusted",
                "must list the proxy's own addresses, since whoever is listed can claim to be anyone",
            );
            for (key, name) in [
                ("user_header", Some(&proxy.user_header)),
                ("groups_header", proxy.groups_header.as_ref()),
            ] {
                let is_header =
                    name.is_none_or(|name| name.parse::<reqwest::header::HeaderName>().is_ok());
                need(
                    is_header,
                    &format!("sign_in.proxy.{key}"),
                    "must be a header's name, with no colon or space",
                );
            }
        }
        need(
            alerts
                .webhooks
                .iter()
                .all(|url| is_web_address(url.as_str())),
            "alerts.webhooks",
            WEB,
        );
        need(
            alerts.error_percent <= 100,
            "alerts.error_percent",
            "must be at most 100",
        );
        need(
            alerts.cold_start_percent <= Some(100),
            "alerts.cold_start_percent",
            "must be at most 100",
        );
        flaws.into_iter().next()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::DAY;

    fn load(text: &str, variables: &[(&str, &str)]) -> Result<Config> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        Config::load(
            Some(file.path()),
            variables
                .iter()
                .map(|(k, v)| (k.to_string(), v.to_string())),
        )
    }

    #[test]
    fn a_mistake_is_refused_with_its_line() {
        let error = |text| load(text, &[]).err().unwrap().message;
        assert!(
            error("read_only = true\n\n[server]\nlisen = 1")
                .contains("line 4: unknown field `lisen`")
        );
        assert!(error("\nkeep_archive = \"soon\"").contains("line 2"));
    }

    #[test]
    fn a_value_that_cannot_work_is_refused_with_its_line_too() {
        for text in [
            "[[queue]]\nname = 'q'\naccount = 'typo'",
            "[[account]]\nname = 'a'\nendpoint = '127.0.0.1:4566'",
            "account = [\n{name = 'a'},\n{name = 'a'}]",
            "[[grant]]\nrole = 'viewer'\nto = 'sre'",
            "\n\nserver.public_url = 'nixie.example:8722'",
            "mask.paths = [\n'$.a',\n'$.[']",
            "mask.patterns = [\n'a',\n'(']",
            "mask.patterns = [\n'a',\n'[0-9]*']",
            "[sign_in.proxy]\ntrusted = ['127.0.0.1', '10.0.0.0/8']\nuser_header = 'X Bad:'",
            "\n[sign_in]\nsession_length = '0s'",
            "\n[alerts]\nerror_percent = 250",
            "[[queue]]\ncounts_only = true\nname = 'arn:aws:sqs:eu-west-1:000000000000:vault'",
            "[[account]]\nname = 'a'\nqueues = ['a*, b*']",
            "[[account]]\nname = 'a'\nregion = 'EU (Ireland)'",
            "mask.attributes = [\n'a',\n'authorization, token']",
            "[[grant]]\nrole = 'viewer'\nto = 'group: sre'",
            "\n\nkeep_archive = 2027-01-01",
            "[[account]]\nname = 'a'\nrole_arn = 'nixie'",
            "[[account]]\nname = 'a'\nexternal_id = 'x'",
            "[sign_in.proxy]\nuser_header = 'X-User'\ntrusted = ['0.0.0.0/0']",
        ] {
            let message = load(text, &[]).err().unwrap().message;
            assert!(
                message.contains("line 3: ") && !message.contains('\n'),
                "{text}: {message}"
            );
        }
        let message = load(
            "alerts.error_percent = 5",
            &[("NIXIE__ALERTS__ERROR_PERCENT", "250")],
        )
        .err()
        .unwrap()
        .message;
        assert_eq!(
            message,
            "NIXIE__ALERTS__ERROR_PERCENT: alerts.error_percent must be at most 100."
        );
    }

    #[test]
    fn a_mistake_is_refused_without_its_value() {
        for refused in [
            load("alerts.webhooks = 'https://hooks.example/SECRET'", &[]),
            load("alerts.webhooks = ['hooks.example/SECRET']", &[]),
            load(
                "",
                &[("NIXIE__ALERTS__WEBHOOKS", "https://hooks.example/SECRET")],
            ),
        ] {
            assert!(!refused.err().unwrap().message.contains("SECRET"));
        }
    }

    #[test]
    fn variables_override_the_file_and_can_stand_alone() {
        let grants = r#"[{to = "group:sre", role = "operator"}]"#;
        let variables = [
            ("NIXIE__SIGN_IN__TOKENS", "true"),
            ("NIXIE__KEEP_ARCHIVE", "2d"),
            ("NIXIE__GRANT", grants),
        ];
        let config = load("\u{feff}keep_archive = \"1d\"\r\n", &variables).unwrap();
        assert!(config.sign_in.tokens);
        assert_eq!(
            (config.keep_archive, config.grant[0].to.as_str()),
            (2 * DAY, "group:sre")
        );
        assert!(
            load(
                "sign_in.proxy.user_header = 'X-User'",
                &[("NIXIE__SIGN_IN__PROXY__TRUSTED", "['::1']")]
            )
            .is_ok()
        );
        assert!(
            load("", &[("NIXIE__READONLY", "true")])
                .err()
                .unwrap()
                .message
                .contains("readonly")
        );
    }
}
