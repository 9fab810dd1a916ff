//! What every request passes through: where it came from, who sent it, how fast, and how an error is shown.

use std::{
    net::{IpAddr, SocketAddr},
    num::NonZeroU32,
    sync::Arc,
};

use app::{Failure, Page, Site};
use axum::{
    Json,
    body::to_bytes,
    extract::{ConnectInfo, Request, State},
    http::{HeaderMap, HeaderValue, Method, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Redirect, Response},
};
use engine::Identity;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use model::{Actor, Error, ErrorKind, Result};

use super::sign_in;

pub const HOW_TO_SIGN_IN: &str = "The shortest way to turn sign-in on: set NIXIE__SIGN_IN__TOKENS=true, and run `nixie token create NAME --role operator`. docs/security.md has the others.";
const FORWARDED: [&str; 6] = [
    "forwarded",
    "x-forwarded-for",
    "x-forwarded-host",
    "x-forwarded-proto",
    "x-real-ip",
    "via",
];

const REQUESTS: Quota = Quota::per_second(NonZeroU32::new(1000).unwrap());
const FAILED_SIGN_INS: Quota = Quota::per_minute(NonZeroU32::new(10).unwrap());

pub struct Guard {
    pub site: Arc<Site>,
    /// By person, or by address before sign-in.
    requests: DefaultKeyedRateLimiter<String>,
    failures: DefaultKeyedRateLimiter<IpAddr>,
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    str::from_utf8(headers.get(name)?.as_bytes()).ok()
}

/// Not signed in.
fn stranger() -> Actor {
    Actor {
        name: String::new(),
        grants: Vec::new(),
    }
}

fn ip_address(host: &str) -> Option<IpAddr> {
    host.trim_matches(['[', ']']).parse().ok()
}

pub fn is_local(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || ip_address(host).is_some_and(|address| address.is_loopback())
}

impl Guard {
    pub fn new(site: Arc<Site>) -> Self {
        Self {
            site,
            requests: RateLimiter::keyed(REQUESTS),
            failures: RateLimiter::keyed(FAILED_SIGN_INS),
        }
    }

    /// Counts a failed sign-in. Right ones are never refused: behind a load balancer everyone has one address, and
    /// anyone could lock the team out.
    pub fn refuse_sign_in(&self, peer: IpAddr, why: impl Into<String>) -> Error {
        self.failures.retain_recent();
        match self.failures.check_key(&peer) {
            Ok(()) => {
                tracing::warn!(target: "nixie::audit", action = "sign_in", result = "refused", from = %peer);
                ErrorKind::SignIn.error(why, "Sign in again.")
            }
            Err(_) => ErrorKind::TooMany.error(
                "There have been too many failed sign-ins from this address.",
                "Wait a minute.",
            ),
        }
    }

    /// A page on another site can make its own name resolve to this machine. Its requests then carry that name.
    fn check_route(&self, headers: &HeaderMap, authority: Option<&str>) -> Result<()> {
        let config = &self.site.engine.config;
        let host = authority
            .or(text(headers, "host"))
            .and_then(|host| host.parse::<axum::http::uri::Authority>().ok());
        let host = host.as_ref().map_or("", |host| host.host());
        let (address, is_local) = (ip_address(host), is_local(host));
        let public = config
            .server
            .public_url
            .as_ref()
            .and_then(|url| url.host_str());
        let is_ours = match public {
            _ if !config.sign_in.is_on() => false,
            Some(public) => address.is_some() || public.eq_ignore_ascii_case(host),
            None => address.is_some() || config.sign_in.proxy.is_none(),
        };
        match config.sign_in.is_on() {
            false if !is_local || FORWARDED.iter().any(|name| headers.contains_key(*name)) => {
                Err(ErrorKind::Forbidden.error("Without sign-in, Nixie serves only its own machine, and this request names another host or came through a proxy.", HOW_TO_SIGN_IN))
            }
            true if !is_local && !is_ours => Err(ErrorKind::Forbidden.error("This request names a host that is not Nixie's.", "Use the address in server.public_url, or set that.")),
            _ => Ok(()),
        }
    }

    async fn identify(&self, headers: &HeaderMap, peer: IpAddr) -> Result<Actor> {
        let engine = &self.site.engine;
        let proxy = engine
            .config
            .sign_in
            .proxy
            .as_ref()
            .filter(|proxy| proxy.trusted.iter().any(|net| net.contains(&peer)));
        let vouched = proxy.and_then(|proxy| {
            let lines = proxy
                .groups_header
                .iter()
                .flat_map(|name| headers.get_all(name))
                .flat_map(|line| str::from_utf8(line.as_bytes()));
            let groups = lines
                .flat_map(|line| line.split(','))
                .map(|group| group.trim().to_owned())
                .filter(|group| !group.is_empty())
                .collect();
            Some(Identity::Person {
                name: text(headers, &proxy.user_header)
                    .filter(|name| !name.is_empty())?
                    .into(),
                groups,
            })
        });
        let bearer = text(headers, "authorization")
            .and_then(|value| value.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let identity = match (vouched, bearer, sign_in::cookie(headers, sign_in::SESSION)) {
            _ if !engine.config.sign_in.is_on() => return Ok(crate::cli::local_actor()),
            (Some(identity), ..) => Some(identity),
            (_, Some((_, token)), _) => Some(
                engine
                    .identify_token(token)
                    .await?
                    .ok_or_else(|| self.refuse_sign_in(peer, sign_in::BAD_TOKEN))?,
            ),
            (.., Some(session)) => engine.identify_session(&session).await?,
            _ => None,
        };
        match identity {
            Some(identity) => Ok(engine.actor(&identity).await?.unwrap_or_else(stranger)),
            None => Ok(stranger()),
        }
    }

    async fn clear(
        &self,
        headers: &HeaderMap,
        authority: Option<&str>,
        peer: IpAddr,
    ) -> Result<Actor> {
        self.check_route(headers, authority)?;
        let actor = self.identify(headers, peer).await?;
        if self.requests.len() > 10_000 {
            self.requests.retain_recent();
        }
        let too_fast =
            |_| ErrorKind::TooMany.error("That is over 1,000 requests a second.", "Slow down.");
        self.requests
            .check_key(&if actor.name.is_empty() {
                peer.to_string()
            } else {
                actor.name.clone()
            })
            .map(|()| actor)
            .map_err(too_fast)
    }
}

/// Proxies differ in whether they pass the sub-path on, so both ways work.
pub async fn strip_base(State(guard): State<Arc<Guard>>, mut request: Request) -> Request {
    let rest = request
        .uri()
        .path_and_query()
        .and_then(|path| path.as_str().strip_prefix(&guard.site.base));
    if let Some(rest) = rest.filter(|rest| {
        !guard.site.base.is_empty() && (rest.is_empty() || rest.starts_with(['/', '?']))
    }) {
        let mut parts = request.uri().clone().into_parts();
        parts.path_and_query = format!("/{}", rest.trim_start_matches('/')).parse().ok();
        *request.uri_mut() = axum::http::Uri::from_parts(parts).unwrap_or_default();
    }
    request
}

/// The error behind a response that axum or a layer made itself.
async fn rejection(response: Response) -> Error {
    let kind = match response.status() {
        StatusCode::FORBIDDEN => {
            return ErrorKind::Forbidden.error(
                "A form on another site sent this request.",
                "Use Nixie's own pages.",
            );
        }
        StatusCode::PAYLOAD_TOO_LARGE => ErrorKind::TooLarge,
        _ => ErrorKind::Invalid,
    };
    let (status, body) = (
        response.status(),
        to_bytes(response.into_body(), 4096)
            .await
            .unwrap_or_default(),
    );
    kind.error(
        format!("{status}. {}", String::from_utf8_lossy(&body)).trim(),
        "Correct the request.",
    )
}

pub async fn admit(
    State(guard): State<Arc<Guard>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    mut request: Request,
    next: Next,
) -> Response {
    let (uri, is_get) = (request.uri().clone(), request.method() == Method::GET);
    let form = (!is_get).then(|| {
        let referrer =
            text(request.headers(), "referer").and_then(|url| url.parse::<axum::http::Uri>().ok());
        referrer
            .and_then(|url| Some(url.path_and_query()?.to_string()))
            .unwrap_or_default()
    });
    let actor = guard
        .clear(
            request.headers(),
            uri.authority().map(|authority| authority.as_str()),
            peer.ip().to_canonical(),
        )
        .await;
    let page = Page::new(
        guard.site.clone(),
        actor.clone().unwrap_or_else(|_| stranger()),
        &uri,
    );
    request.extensions_mut().insert(page.clone());
    let length = text(request.headers(), "content-length")
        .and_then(|length| length.parse().ok())
        .unwrap_or(0);
    let response = match actor.and_then(|_| engine::check_file_size(length)) {
        Ok(()) => next.run(request).await,
        Err(error) => Failure(error).into_response(),
    };
    let (status, allow) = (
        response.status(),
        response.headers().get(header::ALLOW).cloned(),
    );
    let error = match response.extensions().get::<Error>().cloned() {
        Some(error) => error,
        None if status.is_client_error() => rejection(response).await,
        None => return response,
    };
    let for_programs = uri.path().starts_with("/api/") || uri.path() == "/metrics";
    if error.kind == ErrorKind::SignIn && !for_programs && !uri.path().starts_with("/sign-in") {
        let back = uri
            .path_and_query()
            .filter(|_| is_get)
            .map(|path| format!("{}{path}", guard.site.base))
            .unwrap_or_default();
        return Redirect::to(&page.link("/sign-in", &[("back", &back)])).into_response();
    }
    let mut response = if for_programs {
        Json(&error).into_response()
    } else {
        app::error_page(&page, &error, form.as_deref())
    };
    *response.status_mut() = if status == StatusCode::UNPROCESSABLE_ENTITY {
        StatusCode::BAD_REQUEST
    } else {
        status
    };
    response
        .headers_mut()
        .extend(allow.map(|allow| (header::ALLOW, allow)));
    response.headers_mut().extend(
        (status == StatusCode::UNAUTHORIZED)
            .then(|| (header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))),
    );
    response.headers_mut().extend(
        (status == StatusCode::TOO_MANY_REQUESTS)
            .then(|| (header::RETRY_AFTER, HeaderValue::from(6))),
    );
    response
}

/// Someone with no grant gets nothing. What each grant allows is the engine's to decide.
pub async fn members_only(page: Page, request: Request, next: Next) -> Result<Response, Failure> {
    match &page.actor {
        actor if actor.name.is_empty() => Err(ErrorKind::SignIn
            .error(
                "This needs a sign-in.",
                "Send a token as `Authorization: Bearer …`.",
            )
            .into()),
        actor if actor.grants.is_empty() => Err(ErrorKind::Forbidden
            .error(
                format!("{} is signed in, and has no role.", actor.name),
                "Ask whoever runs Nixie for a grant.",
            )
            .into()),
        _ => Ok(next.run(request).await),
    }
}

pub async fn not_found() -> Failure {
    ErrorKind::NotFound
        .error("There is nothing at this address.", "Check the link.")
        .into()
}

pub async fn harden(mut response: Response) -> Response {
    let defaults = [
        (
            header::CONTENT_SECURITY_POLICY,
            "default-src 'none'; frame-ancestors 'none'",
        ),
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
    ];
    for (name, value) in defaults {
        response
            .headers_mut()
            .entry(name)
            .or_insert(HeaderValue::from_static(value));
    }
    response
}
