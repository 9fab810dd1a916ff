//! The HTTP server.

mod api;
mod assets;
mod guard;
mod metrics;
mod oidc;
mod sign_in;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use app::Site;
use axum::{
    Router,
    extract::{DefaultBodyLimit, State},
    http::StatusCode,
    middleware::{from_fn, from_fn_with_state, map_request_with_state, map_response},
    routing::get,
};
use axum_server::{Handle, tls_rustls::RustlsConfig};
use engine::Engine;
use guard::Guard;
use model::{ErrorKind, Result};
use tower_http::{CompressionLevel, compression::CompressionLayer, csrf::CsrfLayer};

/// Anyone may ask, so the reason is kept for the log and for those who are signed in.
async fn readiness(State(engine): State<Engine>) -> (StatusCode, &'static str) {
    if engine.own_faults().is_empty() {
        (StatusCode::OK, "ok\n")
    } else {
        (
            StatusCode::SERVICE_UNAVAILABLE,
            "The store or a background task is failing. See Nixie's log.\n",
        )
    }
}

fn router(site: Arc<Site>) -> Router {
    let guard = Arc::new(Guard::new(site.clone()));
    let origin = site
        .engine
        .config
        .server
        .public_url
        .as_ref()
        .map(|url| url.origin().ascii_serialization());
    let csrf = origin
        .and_then(|origin| CsrfLayer::new().add_trusted_origin(origin).ok())
        .unwrap_or_default();
    let for_members = app::routes()
        .into_iter()
        .fold(api::router(&site.base), |router, (path, page)| {
            router.route(path, page)
        });
    let for_members = for_members
        .route("/metrics", get(metrics::scrape))
        .fallback(guard::not_found)
        .layer(from_fn(guard::members_only));
    let guarded = for_members
        .merge(sign_in::router().with_state(guard.clone()))
        .layer(DefaultBodyLimit::max(app::MAX_REQUEST_BYTES))
        .layer(csrf)
        .layer(from_fn_with_state(guard.clone(), guard::admit));
    // These say nothing about any account, so they need no sign-in, Host or AWS.
    let open = assets::router()
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(readiness).with_state(site.engine.clone()))
        .fallback_service(guarded);
    Router::new()
        .fallback_service(open)
        .layer(map_request_with_state(guard, guard::strip_base))
        .layer(map_response(guard::harden))
        .layer(CompressionLayer::new().quality(CompressionLevel::Fastest))
}

pub async fn serve(engine: Engine, demo: bool, open: bool) -> Result<()> {
    let config = &engine.config.server;
    let address = config.listen.unwrap_or(([127, 0, 0, 1], 7878).into());
    if !address.ip().is_loopback() && !engine.config.sign_in.is_on() {
        let message =
            format!("Without sign-in, Nixie listens on loopback only, and {address} is not that.");
        return Err(ErrorKind::Invalid.error(message, guard::HOW_TO_SIGN_IN));
    }
    let public_host = config.public_url.as_ref().and_then(|url| url.host_str());
    if let Some(host) =
        public_host.filter(|host| !guard::is_local(host) && !engine.config.sign_in.is_on())
    {
        let message = format!(
            "Without sign-in, Nixie serves only its own machine, and server.public_url names {host}."
        );
        return Err(ErrorKind::Invalid.error(message, guard::HOW_TO_SIGN_IN));
    }
    let _only_server = engine.claim_server()?;
    let unusable = |error: std::io::Error| {
        ErrorKind::Conflict.error(
            format!("Could not listen on {address}: {error}."),
            "Stop what is using it, or choose another with --listen.",
        )
    };
    let listener = tokio::net::TcpListener::bind(address)
        .await
        .and_then(tokio::net::TcpListener::into_std)
        .map_err(unusable)?;
    engine::install_tls();
    let tls = match config.tls_certificate.as_ref().zip(config.tls_key.as_ref()) {
        Some((certificate, key)) => Some(
            RustlsConfig::from_pem_file(certificate, key)
                .await
                .map_err(|error| {
                    ErrorKind::Invalid.error(
                        format!(
                            "Could not load {} and {}: {error}.",
                            certificate.display(),
                            key.display()
                        ),
                        "Both must be PEM files that Nixie can read.",
                    )
                })?,
        ),
        None => None,
    };
    let base = config
        .public_url
        .as_ref()
        .map_or("", |url| url.path().trim_end_matches('/'))
        .to_owned();
    let url = format!(
        "{}://{}{base}/",
        if tls.is_some() { "https" } else { "http" },
        listener.local_addr().map_err(unusable)?
    );
    let site = Site {
        engine: engine.clone(),
        base,
        assets: assets::FOLDER.into(),
        hydrates: assets::has_wasm(),
        demo,
    };
    let (service, handle) = (
        router(Arc::new(site)).into_make_service_with_connect_info::<SocketAddr>(),
        Handle::new(),
    );

    let (signal, stopping) = (crate::cli::stop_signal(), handle.clone());
    tokio::spawn(async move {
        signal.await;
        stopping.graceful_shutdown(Some(Duration::from_secs(3)));
    });
    tracing::info!("Nixie is at {url}");
    engine.watch();
    if open && let Err(error) = open::that_detached(&url) {
        tracing::warn!("Could not open a browser ({error}). Open {url} yourself.");
    }
    let (server, plain) = (
        axum_server::from_tcp(listener)
            .map_err(unusable)?
            .handle(handle),
        axum_server::accept::NoDelayAcceptor::new(),
    );
    let served = match tls {
        Some(tls) => {
            server
                .acceptor(axum_server::tls_rustls::RustlsAcceptor::new(tls).acceptor(plain))
                .serve(service)
                .await
        }
        None => server.acceptor(plain).serve(service).await,
    };
    engine.stop().await;
    engine.log_audit_trail().await?;
    served.map_err(unusable)
}
