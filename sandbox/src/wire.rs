//! Turns an HTTP request into a call on one service, with latency and faults around it.

use std::{fmt, time::Duration};

use aws_smithy_runtime_api::client::{
    http::{
        HttpClient, HttpConnector, HttpConnectorFuture, HttpConnectorSettings, SharedHttpConnector,
    },
    orchestrator::{HttpRequest, HttpResponse},
    result::ConnectorError,
    runtime_components::RuntimeComponents,
};
use aws_smithy_types::body::SdkBody;
use axum::{
    body::{Body, to_bytes},
    extract::{Request, State},
    http::{self, request::Parts},
};
use serde_json::{Value, json};

use crate::{Sandbox, cloudwatch, control, lambda, logs, s3, sns, sqs};

pub(crate) type Response = http::Response<Vec<u8>>;
pub(crate) type Answer<T = Response> = Result<T, Refused>;

pub(crate) struct Refused {
    pub status: u16,
    pub code: String,
    pub message: String,
}

pub(crate) fn refuse(code: &str, message: impl Into<String>) -> Refused {
    let status = match code {
        "InternalError" => 500,
        "ResourceNotFoundException" | "NoSuchKey" => 404,
        "PurgeQueueInProgress" => 403,
        _ if code.starts_with("AccessDenied") || code.contains("Token") => 403,
        _ => 400,
    };
    Refused {
        status,
        code: code.into(),
        message: message.into(),
    }
}

pub(crate) fn respond(status: u16, headers: &[(&str, &str)], body: impl Into<Vec<u8>>) -> Response {
    let builder = headers
        .iter()
        .fold(http::Response::builder().status(status), |b, (k, v)| {
            b.header(*k, *v)
        });
    builder
        .body(body.into())
        .expect("the sandbox's own headers are valid")
}

pub(crate) fn json_bytes(body: Vec<u8>) -> Response {
    respond(200, &[("content-type", "application/x-amz-json-1.0")], body)
}

pub(crate) fn ok(body: Value) -> Answer {
    Ok(json_bytes(body.to_string().into_bytes()))
}

pub(crate) fn parse<'a, T: serde::Deserialize<'a>>(body: &'a [u8]) -> Answer<T> {
    serde_json::from_slice(body)
        .map_err(|error| refuse("SerializationException", error.to_string()))
}

/// One page of a list, and the token for the next.
pub(crate) fn page<T>(
    mut all: Vec<T>,
    token: Option<&str>,
    size: usize,
) -> (Vec<T>, Option<String>) {
    let from = token
        .and_then(|token| token.parse().ok())
        .unwrap_or(0)
        .min(all.len());
    let next = (from + size < all.len()).then(|| (from + size).to_string());
    (all.drain(from..).take(size).collect(), next)
}

#[derive(Clone, Copy, PartialEq)]
enum Service {
    Sqs,
    Logs,
    Lambda,
    CloudWatch,
    Sns,
    S3,
}

fn identify(parts: &Parts, body: &[u8]) -> (Service, String) {
    let target = parts
        .headers
        .get("x-amz-target")
        .and_then(|value| value.to_str().ok()?.split_once('.'));
    match (target, parts.uri.path()) {
        (Some(("AmazonSQS", action)), _) => (Service::Sqs, action.into()),
        (Some((_, action)), _) => (Service::Logs, action.into()),
        (_, path) if path.starts_with("/service/") => {
            (Service::CloudWatch, crate::world::last_part(path).into())
        }
        _ if parts.uri.query() == Some("x-id=GetObject") => (Service::S3, "GetObject".into()),
        (_, "/") => (Service::Sns, sns::field(body, "Action").unwrap_or_default()),
        _ => (Service::Lambda, lambda::action(parts).into()),
    }
}

async fn step(sandbox: &Sandbox, delay: Duration) {
    if !delay.is_zero() {
        tokio::time::sleep(delay).await;
    }
    if sandbox.world().faults.crashes_now() {
        std::future::pending::<()>().await;
    }
}

async fn handle(sandbox: &Sandbox, parts: &Parts, body: &[u8]) -> Response {
    if let Some(command) = parts.uri.path().strip_prefix("/_sandbox/") {
        return control::handle(&mut sandbox.world(), command, body)
            .unwrap_or_else(|no| respond(400, &[], no.message));
    }
    let (service, action) = identify(parts, body);
    let (refusal, loses_answer, there, back) = {
        let world = &mut *sandbox.world();
        *world.calls.entry(action.clone()).or_default() += 1;
        let signature = parts
            .headers
            .get("authorization")
            .and_then(|value| value.to_str().ok());
        world.signers.extend(
            signature
                .and_then(|text| text.split(['=', '/']).nth(1))
                .map(String::from),
        );
        let scripted = world
            .faults
            .errors
            .get(&action)
            .or(world.faults.errors.get("*"))
            .cloned();
        let code = scripted
            .or_else(|| {
                world
                    .chance(world.faults.expired_token)
                    .then(|| "ExpiredToken".into())
            })
            .or_else(|| {
                world
                    .chance(world.faults.throttle)
                    .then(|| "ThrottlingException".into())
            })
            .or_else(|| {
                world
                    .chance(world.faults.server_error)
                    .then(|| "InternalError".into())
            });
        let there = Duration::from_millis(world.faults.latency_ms);
        let back = Duration::from_millis(world.rng.u64(..=world.faults.jitter_ms));
        (code, world.chance(world.faults.lost_answer), there, back)
    };
    step(sandbox, there).await;
    let mut answer = match (refusal, service) {
        (Some(code), _) => Err(refuse(
            &code,
            format!("The sandbox was told to answer {action} with {code}."),
        )),
        (_, Service::Sqs) => sqs::handle(sandbox, &action, body).await,
        (_, Service::Logs) => logs::handle(&mut sandbox.world(), &action, body),
        (_, Service::Lambda) => lambda::handle(&mut sandbox.world(), &action, parts, body),
        (_, Service::CloudWatch) => cloudwatch::handle(&sandbox.world(), &action, body),
        (_, Service::S3) => s3::get_object(&sandbox.world(), parts.uri.path()),
        (_, Service::Sns) => sns::handle(&sandbox.world(), &action, body),
    };
    let leaves_hold = match action.as_str() {
        "ReceiveMessage" => loses_answer,
        "ChangeMessageVisibilityBatch" => loses_answer || answer.is_err(),
        _ => false,
    };
    if leaves_hold {
        sandbox.world().faults.holds_disturbed_at = Some(crate::now());
    }
    if loses_answer {
        answer = Err(refuse(
            "InternalError",
            "We encountered an internal error. Please try again.",
        ));
    }
    step(sandbox, back).await;
    answer.unwrap_or_else(|no| match service {
        Service::Sns => sns::error(&no),
        Service::S3 => s3::error(&no),
        Service::CloudWatch => cloudwatch::error(&no),
        _ => {
            let body = json!({"__type": no.code, "message": no.message}).to_string();
            respond(
                no.status,
                &[
                    ("content-type", "application/json"),
                    ("x-amzn-errortype", &no.code),
                ],
                body,
            )
        }
    })
}

pub(crate) async fn serve(
    State(sandbox): State<Sandbox>,
    request: Request,
) -> http::Response<Body> {
    let (parts, body) = request.into_parts();
    let body = to_bytes(body, 16 << 20).await.unwrap_or_default();
    handle(&sandbox, &parts, &body).await.map(Body::from)
}

/// Carries the SDK's requests to the sandbox with no socket between them.
#[derive(Clone)]
pub(crate) struct Direct(pub Sandbox);

impl fmt::Debug for Direct {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Direct")
    }
}

impl HttpConnector for Direct {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let sandbox = self.0.clone();
        HttpConnectorFuture::new(async move {
            let invalid = |error| ConnectorError::user(Box::new(error));
            let (parts, body) = request.try_into_http1x().map_err(invalid)?.into_parts();
            let response = handle(&sandbox, &parts, body.bytes().unwrap_or_default()).await;
            HttpResponse::try_from(response.map(SdkBody::from)).map_err(invalid)
        })
    }
}

impl HttpClient for Direct {
    fn http_connector(
        &self,
        _: &HttpConnectorSettings,
        _: &RuntimeComponents,
    ) -> SharedHttpConnector {
        SharedHttpConnector::new(self.clone())
    }
}
