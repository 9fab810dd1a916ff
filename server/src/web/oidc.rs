//! OpenID Connect: the code flow with PKCE.

use std::{net::SocketAddr, sync::Arc};

use app::{Failure, Page};
use axum::{
    extract::{ConnectInfo, Query, State},
    http::HeaderMap,
    response::Response,
};
use base64::{Engine as _, prelude::BASE64_URL_SAFE_NO_PAD};
use engine::{Identity, config::Oidc};
use model::{Error, ErrorKind, Result};
use openidconnect::{
    AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointMaybeSet, EndpointNotSet,
    EndpointSet, HttpRequest, HttpResponse, IssuerUrl, Nonce, OAuth2TokenResponse,
    PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, Scope, TokenResponse,
    core::{CoreAuthenticationFlow, CoreClient, CoreProviderMetadata},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{guard::Guard, sign_in};

const PENDING: &str = "nixie_sign_in";

type Client = CoreClient<
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointMaybeSet,
    EndpointMaybeSet,
>;

/// Kept in a cookie between the two halves, which ties the answer to the browser that asked.
#[derive(Serialize, Deserialize)]
struct Pending {
    state: String,
    nonce: String,
    verifier: String,
    back: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Params {
    back: String,
    code: String,
    state: String,
    error: String,
}

fn provider_failed(error: impl std::error::Error) -> Error {
    let causes = std::iter::successors(error.source(), |cause| cause.source())
        .map(|cause| format!(": {cause}"))
        .collect::<String>();
    ErrorKind::Unreachable.error(
        format!("The identity provider did not work. {error}{causes}."),
        "Check sign_in.oidc in the configuration.",
    )
}

async fn send(request: HttpRequest) -> Result<HttpResponse> {
    let answer = engine::http_client()?
        .execute(request.try_into().map_err(provider_failed)?)
        .await
        .map_err(provider_failed)?;
    let mut response = HttpResponse::default();
    (*response.status_mut(), *response.headers_mut()) = (answer.status(), answer.headers().clone());
    *response.body_mut() = answer.bytes().await.map_err(provider_failed)?.into();
    Ok(response)
}

/// Discovered at each sign-in, so that rotated keys are always current.
async fn discover(page: &Page) -> Result<(Client, &Oidc)> {
    let config = &page.engine().config;
    let configured = config
        .sign_in
        .oidc
        .as_ref()
        .zip(config.server.public_url.as_ref());
    let (oidc, public) = configured.ok_or_else(|| {
        ErrorKind::NotFound.error("OpenID Connect is not configured.", "Sign in another way.")
    })?;
    let metadata = CoreProviderMetadata::discover_async(
        IssuerUrl::new(oidc.issuer.clone()).map_err(provider_failed)?,
        &send,
    )
    .await
    .map_err(provider_failed)?;
    let callback = RedirectUrl::new(format!(
        "{}/sign-in/callback",
        public.as_str().trim_end_matches('/')
    ))
    .map_err(provider_failed)?;
    let client = CoreClient::from_provider_metadata(
        metadata,
        ClientId::new(oidc.client_id.clone()),
        oidc.client_secret.clone().map(ClientSecret::new),
    );
    Ok((client.set_redirect_uri(callback), oidc))
}

fn decode<T: serde::de::DeserializeOwned>(base64: &str) -> Option<T> {
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(base64).ok()?).ok()
}

pub async fn start(page: Page, Query(params): Query<Params>) -> Result<Response, Failure> {
    let ((client, oidc), (challenge, verifier)) = (
        discover(&page).await?,
        PkceCodeChallenge::new_random_sha256(),
    );
    let request = client
        .authorize_url(
            CoreAuthenticationFlow::AuthorizationCode,
            CsrfToken::new_random,
            Nonce::new_random,
        )
        .set_pkce_challenge(challenge);
    let (url, state, nonce) = request
        .add_scopes(
            oidc.scopes
                .iter()
                .cloned()
                .chain(["email".into()])
                .map(Scope::new),
        )
        .url();
    let pending = Pending {
        state: state.into_secret(),
        nonce: nonce.secret().clone(),
        verifier: verifier.into_secret(),
        back: params.back,
    };
    Ok(sign_in::with_cookie(
        &page,
        PENDING,
        BASE64_URL_SAFE_NO_PAD.encode(serde_json::to_vec(&pending).unwrap_or_default()),
        600,
        url.as_str(),
    ))
}

pub async fn callback(
    State(guard): State<Arc<Guard>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    page: Page,
    headers: HeaderMap,
    Query(params): Query<Params>,
) -> Result<Response, Failure> {
    let refuse = |why: String| guard.refuse_sign_in(peer.ip(), why);
    let pending = sign_in::cookie(&headers, PENDING)
        .and_then(|cookie| decode::<Pending>(&cookie))
        .filter(|pending| pending.state == params.state);
    let pending = pending.ok_or_else(|| {
        refuse("This sign-in was not started in this browser, or took over ten minutes.".into())
    })?;
    if !params.error.is_empty() {
        return Err(refuse(format!(
            "The identity provider said {}.",
            model::words::clip(&params.error, 60)
        ))
        .into());
    }
    let (client, oidc) = discover(&page).await?;
    let exchange = client
        .exchange_code(AuthorizationCode::new(params.code))
        .map_err(provider_failed)?
        .set_pkce_verifier(PkceCodeVerifier::new(pending.verifier));
    let tokens = exchange
        .request_async(&send)
        .await
        .map_err(|error| refuse(format!("The identity provider refused the code: {error}.")))?;
    let id_token = tokens
        .id_token()
        .ok_or_else(|| refuse("The identity provider sent no ID token.".into()))?;
    id_token
        .claims(&client.id_token_verifier(), &Nonce::new(pending.nonce))
        .map_err(|error| refuse(format!("The ID token is not valid: {error}.")))?;

    // The token is verified. Its claims are read again as plain JSON, since their names are configurable.
    let claims: Value = id_token
        .to_string()
        .split('.')
        .nth(1)
        .and_then(decode)
        .unwrap_or_default();
    let (groups_claim, mut more) = (
        oidc.groups_claim.as_deref().unwrap_or("groups"),
        Value::Null,
    );
    if let Some(url) = client
        .user_info_url()
        .filter(|_| claims[groups_claim].is_null() || claims["email"].is_null())
    {
        let answer = engine::http_client()?
            .get(url.as_str())
            .bearer_auth(tokens.access_token().secret())
            .send()
            .await
            .map_err(provider_failed)?;
        more = answer
            .json::<Value>()
            .await
            .ok()
            .filter(|more| more["sub"] == claims["sub"])
            .unwrap_or_default();
    }
    let claim = |name: &str| claims.get(name).unwrap_or(&more[name]);
    // Anyone can type an unverified address into their profile.
    let name_claim = oidc
        .name_claim
        .as_deref()
        .unwrap_or(if claim("email_verified") == true {
            "email"
        } else {
            "sub"
        });
    let name = claim(name_claim)
        .as_str()
        .filter(|name| !name.is_empty())
        .ok_or_else(|| refuse(format!("The identity provider sent no {name_claim}.")))?;
    let groups = claim(groups_claim)
        .as_array()
        .map_or(std::slice::from_ref(claim(groups_claim)), Vec::as_slice);
    let identity = Identity::Person {
        name: name.into(),
        groups: groups
            .iter()
            .filter_map(Value::as_str)
            .map(Into::into)
            .collect(),
    };
    sign_in::begin_session(&page, &identity, &pending.back).await
}
