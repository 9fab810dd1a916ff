//! Words an SDK error for an operator, and says whether the call may have taken effect.

use std::error::Error as _;

use aws_sdk_sqs::error::{ProvideErrorMetadata, SdkError};
use model::{Error, ErrorKind::*, words::clip};

const SIGN_IN: &str = "Set AWS_PROFILE or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or run `aws sso login`. If the account's configuration names a profile or a role, check that.";

pub(super) fn explain<E>(action: &str, resource: &str, error: &SdkError<E>) -> Error
where
    E: ProvideErrorMetadata + std::error::Error + 'static,
{
    match error {
        SdkError::ServiceError(answer) => {
            let status = answer.raw().status().as_u16();
            answered(
                action,
                resource,
                status,
                error.code().unwrap_or_default(),
                error.message().unwrap_or_default(),
            )
        }
        _ => {
            let causes: Vec<String> = std::iter::successors(error.source(), |e| (*e).source())
                .map(ToString::to_string)
                .collect();
            unanswered(action, &causes)
        }
    }
}

fn answered(action: &str, resource: &str, status: u16, code: &str, message: &str) -> Error {
    let has = |words: &[&str]| words.iter().any(|word| code.to_lowercase().contains(word));
    let said = format!("{code}: {}", clip(message, 400).trim_end_matches('.'));
    if has(&["throttl", "toomanyrequests", "overlimit", "limitexceeded"]) || status == 429 {
        Throttled.error(
            format!("AWS is throttling {action} on {resource}."),
            "Try again in a moment, or at a lower rate.",
        )
    } else if has(&["purgequeueinprogress"]) {
        Refused.error(
            format!("{resource} was purged less than a minute ago."),
            "Wait a minute.",
        )
    } else if has(&["expiredtoken", "requestexpired"]) {
        Credentials.error(
            "The AWS credentials have expired.",
            "Renew them, for example with `aws sso login`, and try again.",
        )
    } else if has(&[
        "invalidclienttoken",
        "unrecognizedclient",
        "signature",
        "invalidsecurity",
        "missingauthentication",
    ]) {
        Credentials.error(
            format!("AWS does not accept the credentials ({said})."),
            SIGN_IN,
        )
    } else if has(&["kms"]) || (has(&["accessdenied"]) && message.contains("kms:")) {
        let remedy =
            "Check that the key is enabled, and allow kms:Decrypt and kms:GenerateDataKey on it.";
        Denied.error(
            format!("KMS refused the key that encrypts {resource} ({said})."),
            remedy,
        )
    } else if has(&["accessdenied", "authorizationerror", "unauthorized"]) || status == 403 {
        Denied.error(
            format!("AWS denied {action} on {resource}."),
            format!("Allow {action} in Nixie's IAM policy; `nixie iam-policy` prints one."),
        )
    } else if has(&["nonexistent", "doesnotexist", "notfound", "nosuch"]) {
        NotFound.error(
            format!("AWS does not know {resource}."),
            "Check the name, account and region. It may have been deleted.",
        )
    } else if status >= 500 && status != 501 {
        Unanswered.error(
            format!("AWS failed on {action} (HTTP {status}, {said})."),
            "Try again in a moment.",
        )
    } else {
        Refused.error(
            format!("AWS refused {action} on {resource} ({said})."),
            "Correct that, and try again.",
        )
    }
}

fn unanswered(action: &str, causes: &[String]) -> Error {
    let all = causes.join(": ").to_lowercase();
    let root = causes
        .last()
        .map_or("no answer", |cause| cause.trim_end_matches('.'));
    let network = "Check the network, and AWS_ENDPOINT_URL if it is set.";
    if all.contains("no credentials found")
        || all.contains("no providers in chain")
        || root.ends_with("was not enabled")
    {
        Credentials.error("No AWS credentials were found.", SIGN_IN)
    } else if all.contains("credential") && all.contains("accessdenied") {
        let remedy = "Check the role's trust policy and external_id, and that these credentials may call sts:AssumeRole.";
        Credentials.error(
            "AWS denied the request to assume this account's role.",
            remedy,
        )
    } else if all.contains("credential") || all.contains("identity") {
        Credentials.error(
            format!("Could not get AWS credentials: {}.", clip(root, 400)),
            SIGN_IN,
        )
    } else if [
        "(connect)",
        "connect timeout",
        "dns error",
        "endpoint",
        "invalid uri",
    ]
    .iter()
    .any(|sign| all.contains(sign))
    {
        Unreachable.error(
            format!("Could not reach AWS for {action}: {root}."),
            network,
        )
    } else {
        Unanswered.error(format!("AWS gave no answer to {action}: {root}."), network)
    }
}
