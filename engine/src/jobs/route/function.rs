//! Which version of a function a replay invokes, and how.

use itertools::Itertools;
use model::{Error, ErrorKind, Result, Unknown, words};

use super::NO_SOURCE;
use crate::{account::Account, aws::Aws};

/// An emulator refuses the calls for what it does not have.
pub(in crate::jobs) fn is_unsupported(error: &Error) -> bool {
    matches!(error.kind, ErrorKind::Refused | ErrorKind::NotFound)
}

/// The ARN to invoke with the asynchronous events in a function's DLQ. They name no version, and a team that has
/// aliases may have code at `$LATEST` that it has not released.
pub(super) async fn version_behind(
    account: &Account,
    function_arn: &str,
    dlq_arn: &str,
) -> Result<String, &'static str> {
    let versions =
        async { versions_failing_to(&*account.aws().await?, function_arn, dlq_arn).await };
    match versions.await.map(|arns| arns.into_iter().at_most_one()) {
        Ok(Ok(Some(arn))) => Ok(arn),
        Ok(Ok(None)) => Err(NO_SOURCE),
        Ok(Err(_)) => Err(
            "Its function has several aliases, and it does not say which was invoked. Name the alias's ARN as the destination.",
        ),
        Err(_) => Err(
            "Its function's aliases could not be read, which takes lambda:ListAliases and lambda:GetFunctionConfiguration. Allow those, or name the ARN to invoke as the destination.",
        ),
    }
}

/// The aliases that have this DLQ, or else the function itself if it does.
async fn versions_failing_to(aws: &Aws, function_arn: &str, dlq_arn: &str) -> Result<Vec<String>> {
    let aliases = match aws.aliases(function_arn).await {
        Err(error) if is_unsupported(&error) => Vec::new(),
        aliases => aliases?,
    };
    let mut found = Vec::new();
    for alias in aliases {
        if has_dlq(aws, &alias, dlq_arn).await? {
            found.push(alias);
        }
    }
    if found.is_empty() && has_dlq(aws, function_arn, dlq_arn).await? {
        found.push(function_arn.into());
    }
    Ok(found)
}

async fn has_dlq(aws: &Aws, version_arn: &str, dlq_arn: &str) -> Result<bool> {
    let dlqs = aws.function(version_arn).await?.failure_targets;
    Ok(dlqs.iter().any(|arn| arn == dlq_arn))
}

/// How to invoke a function with an event that first came to it asynchronously.
#[derive(Clone, Debug, Default, PartialEq)]
pub(in crate::jobs) enum Invocation {
    /// Nixie sees the result, and deletes the message only if that is good.
    #[default]
    Synchronous,
    /// Only then does Lambda pass the result to the function's on-success destination.
    Asynchronous,
    /// Synchronous in spite of such a destination, since Lambda would drop an event that failed again.
    SkipsOnSuccess,
    /// Synchronous, since Nixie may not read the function's destinations.
    Unknown(Unknown),
}

impl Invocation {
    pub async fn of(account: &Account, arn: &str) -> Result<Self> {
        match Self::read(&*account.aws().await?, arn).await {
            Err(error) if is_unsupported(&error) => Ok(Self::Synchronous),
            Err(error) if error.kind == ErrorKind::Denied => Ok(Self::Unknown(error.into())),
            read => read,
        }
    }

    async fn read(aws: &Aws, arn: &str) -> Result<Self> {
        let destinations = aws.destinations(arn).await?;
        if destinations.on_success.is_none() {
            return Ok(Self::Synchronous);
        }
        let keeps_failures = destinations.on_failure.is_some()
            || !aws.function(arn).await?.failure_targets.is_empty();
        Ok(if keeps_failures {
            Self::Asynchronous
        } else {
            Self::SkipsOnSuccess
        })
    }

    pub fn warning(&self, arn: &str) -> Option<String> {
        let name = words::target(arn);
        match self {
            Self::Synchronous => None,
            Self::Asynchronous => Some(format!(
                "{name} has an on-success destination, so events that first came to it asynchronously do so again. Nixie does not see their results. One that fails again is dead-lettered as a new message."
            )),
            Self::SkipsOnSuccess => Some(format!(
                "The on-success destination of {name} will not get these results. That takes an asynchronous invoke, and the function has no DLQ or on-failure destination for what would fail again."
            )),
            Self::Unknown(unknown) => Some(format!(
                "If {name} has an on-success destination, it will not get these results. {unknown}"
            )),
        }
    }
}
