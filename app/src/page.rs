//! What every page and action starts from: the engine, who is asking, and the URL. All links are built here.

use std::{convert::Infallible, str::FromStr, sync::Arc};

use axum::{
    extract::FromRequestParts,
    http::{StatusCode, request::Parts},
    response::{IntoResponse, Response},
};
use engine::Engine;
use model::{Actor, Address, Error, JobId, Place, Role, Time};

pub struct Site {
    pub engine: Engine,
    /// The sub-path that Nixie is served under, with no final slash.
    pub base: String,
    /// The folder of this build's assets. Its name changes with them, so they can be cached for good.
    pub assets: String,
    /// Whether this build has the wasm.
    pub hydrates: bool,
    pub demo: bool,
}

/// An error on its way to becoming a page, or JSON.
pub struct Failure(pub Error);

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (
            StatusCode::from_u16(self.0.kind.http_status()).unwrap_or_default(),
            axum::Extension(self.0),
        )
            .into_response()
    }
}

pub type Reply = Result<Response, Failure>;

#[derive(Clone)]
pub struct Page {
    pub site: Arc<Site>,
    pub actor: Actor,
    /// Below the base.
    path: String,
    params: Vec<(String, String)>,
    /// When the oldest figure on the page was read, if the page has said.
    pub(crate) read_at: Option<Time>,
}

/// The server puts the page in each request, once it knows who is asking.
impl<S: Sync> FromRequestParts<S> for Page {
    type Rejection = <axum::Extension<Page> as FromRequestParts<Infallible>>::Rejection;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Self::Rejection> {
        axum::Extension::from_request_parts(parts, &())
            .await
            .map(|extension| extension.0)
    }
}

impl Page {
    pub fn new(site: Arc<Site>, actor: Actor, uri: &axum::http::Uri) -> Self {
        let params = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes())
            .into_owned()
            .collect();
        Self {
            site,
            actor,
            path: uri.path().into(),
            params,
            read_at: None,
        }
    }

    /// This page, with the age of its own figures in the header.
    pub(crate) fn as_of(&self, read_at: Option<Time>) -> Self {
        Self {
            read_at,
            ..self.clone()
        }
    }

    pub fn engine(&self) -> &Engine {
        &self.site.engine
    }

    pub(crate) fn path(&self) -> &str {
        &self.path
    }

    /// Empty when absent.
    pub(crate) fn param(&self, name: &str) -> &str {
        self.params
            .iter()
            .find(|(key, _)| key == name)
            .map_or("", |(_, value)| value)
    }

    pub(crate) fn parsed<T: FromStr>(&self, name: &str) -> Option<T> {
        self.param(name).parse().ok()
    }

    pub(crate) fn all(&self, name: &str) -> Vec<String> {
        self.params
            .iter()
            .filter(|(key, value)| key == name && !value.is_empty())
            .map(|(_, value)| value.clone())
            .collect()
    }

    /// The first row of the page of a list that the URL asks for.
    pub(crate) fn offset(&self, page_size: usize) -> usize {
        self.parsed::<u32>("page")
            .map_or(0, |page| page.saturating_sub(1) as usize)
            * page_size
    }

    pub(crate) fn place(&self) -> Place {
        self.parsed("in").unwrap_or_default()
    }

    pub(crate) fn address(&self, name: &str) -> Address {
        Address {
            account: Some(self.param("account").to_owned()).filter(|account| !account.is_empty()),
            name: name.into(),
        }
    }

    pub(crate) fn may(&self, role: Role, at: &Address) -> bool {
        self.why_not(role, at).is_none()
    }

    /// For where a control would have been.
    pub(crate) fn why_not(&self, role: Role, at: &Address) -> Option<String> {
        let refusal = self
            .engine()
            .authorize(
                &self.actor,
                role,
                at.account.as_deref().unwrap_or("*"),
                &at.name,
            )
            .err();
        refusal.map(|refusal| refusal.message)
    }

    pub(crate) fn has_many_accounts(&self) -> bool {
        self.engine().config.account.len() > 1
    }

    /// The account's name where there are several, and its production marker.
    pub(crate) fn account_tag(&self, name: &str) -> Option<leptos::prelude::AnyView> {
        let production = self
            .engine()
            .config
            .account
            .iter()
            .any(|account| account.name == name && account.production);
        (production || self.has_many_accounts()).then(|| {
            if production {
                crate::ui::tag("bad", format!("{name}, production"))
            } else {
                crate::ui::tag("", name)
            }
        })
    }

    /// Empty values are left out.
    pub fn link(&self, path: &str, params: &[(&str, &str)]) -> String {
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(params.iter().filter(|(_, value)| !value.is_empty()))
            .finish();
        format!(
            "{}{path}{}{query}",
            self.site.base,
            if query.is_empty() { "" } else { "?" }
        )
    }

    /// This page's parameters, less these.
    pub(crate) fn params_without(&self, names: &[&str]) -> Vec<(&str, &str)> {
        self.params
            .iter()
            .map(|(key, value)| (key.as_str(), value.as_str()))
            .filter(|(key, _)| !names.contains(key))
            .collect()
    }

    /// This page, with some parameters changed.
    pub(crate) fn with(&self, changes: &[(&str, &str)]) -> String {
        let names: Vec<&str> = changes.iter().map(|(name, _)| *name).collect();
        self.link(
            &self.path,
            &[&self.params_without(&names), changes].concat(),
        )
    }

    pub(crate) fn link_in(
        &self,
        account: Option<&str>,
        path: &str,
        params: &[(&str, &str)],
    ) -> String {
        self.link(
            path,
            &[
                &[(
                    "account",
                    account
                        .filter(|_| self.has_many_accounts())
                        .unwrap_or_default(),
                )],
                params,
            ]
            .concat(),
        )
    }

    /// `rest` is empty, or a path below the queue's page.
    pub(crate) fn queue_link(
        &self,
        queue: &Address,
        rest: &str,
        params: &[(&str, &str)],
    ) -> String {
        let name: String = form_urlencoded::byte_serialize(queue.name.as_bytes()).collect();
        self.link_in(
            queue.account.as_deref(),
            &format!("/queues/{name}{rest}"),
            params,
        )
    }

    /// A worker is named by its log group, whose slashes some proxies would not pass in a path.
    pub(crate) fn consumer_link(&self, consumer: &Address, params: &[(&str, &str)]) -> String {
        match consumer
            .name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
        {
            true => self.link_in(
                consumer.account.as_deref(),
                &format!("/functions/{}", consumer.name),
                params,
            ),
            false => self.link_in(
                consumer.account.as_deref(),
                "/functions/worker",
                &[&[("group", &*consumer.name)], params].concat(),
            ),
        }
    }

    pub(crate) fn job_link(&self, job: JobId) -> String {
        self.link(&format!("/jobs/{job}"), &[])
    }

    /// Where a form asked to go back to, if that is within Nixie.
    pub fn safe_return(&self, back: &str) -> String {
        let is_own = back
            .strip_prefix(&self.site.base)
            .is_some_and(|rest| rest.starts_with('/'))
            && !back.starts_with("//");
        if is_own
            && back
                .bytes()
                .all(|byte| byte.is_ascii_graphic() && byte != b'\\')
        {
            back.into()
        } else {
            self.link("/", &[])
        }
    }
}

pub(crate) fn address(account: &str, name: &str) -> Address {
    Address {
        account: Some(account.to_owned()).filter(|account| !account.is_empty()),
        name: name.into(),
    }
}
