//! Signing in and out, and the session cookie.

use std::{net::SocketAddr, sync::Arc};

use app::{Failure, Page};
use axum::{
    Form, Router,
    extract::{ConnectInfo, State},
    http::{HeaderMap, header},
    response::{AppendHeaders, IntoResponse, Redirect, Response},
    routing::{get, post},
};
use cookie::{Cookie, SameSite, time::Duration};
use engine::Identity;
use serde::Deserialize;

use super::{guard::Guard, oidc};

pub const SESSION: &str = "nixie_session";
pub const BAD_TOKEN: &str = "That token is wrong, expired or revoked.";

pub fn cookie(headers: &HeaderMap, name: &str) -> Option<String> {
    let mut cookies = headers
        .get_all(header::COOKIE)
        .iter()
        .flat_map(|value| value.to_str())
        .flat_map(Cookie::split_parse)
        .flatten();
    cookies
        .find(|cookie| cookie.name() == name)
        .map(|cookie| cookie.value().into())
}

/// A redirect that sets a cookie. Zero seconds removes it.
pub fn with_cookie(
    page: &Page,
    name: &'static str,
    value: String,
    seconds: u64,
    to: &str,
) -> Response {
    let server = &page.engine().config.server;
    let secure = server
        .public_url
        .as_ref()
        .map_or(server.tls_key.is_some(), |url| url.scheme() == "https");
    let cookie = Cookie::build((name, value)).path(
        Some(page.site.base.clone())
            .filter(|base| !base.is_empty())
            .unwrap_or("/".into()),
    );
    let cookie = cookie
        .http_only(true)
        .secure(secure)
        .same_site(SameSite::Lax)
        .max_age(Duration::seconds(seconds.min(1 << 30) as i64));
    (
        AppendHeaders([(header::SET_COOKIE, cookie.to_string())]),
        Redirect::to(to),
    )
        .into_response()
}

pub async fn begin_session(
    page: &Page,
    identity: &Identity,
    back: &str,
) -> Result<Response, Failure> {
    let (secret, length) = (
        page.engine().begin_session(identity).await?,
        page.engine().config.sign_in.session_length,
    );
    Ok(with_cookie(
        page,
        SESSION,
        secret,
        length.as_secs(),
        &page.safe_return(back),
    ))
}

#[derive(Deserialize)]
struct TokenForm {
    token: String,
    #[serde(default)]
    back: String,
}

async fn with_token(
    State(guard): State<Arc<Guard>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    page: Page,
    Form(form): Form<TokenForm>,
) -> Result<Response, Failure> {
    let identity = page
        .engine()
        .identify_token(&form.token)
        .await?
        .ok_or_else(|| guard.refuse_sign_in(peer.ip(), BAD_TOKEN))?;
    begin_session(&page, &identity, &form.back).await
}

async fn sign_out(page: Page, headers: HeaderMap) -> Result<Response, Failure> {
    page.engine()
        .end_session(&cookie(&headers, SESSION).unwrap_or_default())
        .await?;
    Ok(with_cookie(
        &page,
        SESSION,
        String::new(),
        0,
        &page.link("/sign-in", &[]),
    ))
}

async fn form(page: Page) -> Response {
    if page.engine().config.sign_in.is_on() {
        app::sign_in_page(&page)
    } else {
        Redirect::to(&page.link("/", &[])).into_response()
    }
}

pub fn router() -> Router<Arc<Guard>> {
    Router::new()
        .route("/sign-in", get(form).post(with_token))
        .route("/sign-in/start", get(oidc::start))
        .route("/sign-in/callback", get(oidc::callback))
        .route("/sign-out", post(sign_out))
}
