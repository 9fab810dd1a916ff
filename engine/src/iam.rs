//! The IAM actions that Nixie uses, and what each is for.

use itertools::Itertools;
use model::Usage;
use serde_json::{Value, json};

use crate::Config;

#[derive(Clone, Copy, PartialEq)]
enum Need {
    /// Listing calls, which IAM cannot narrow to a resource.
    Account,
    Watch,
    Read,
    Change,
    /// Only when asked for by name.
    Optional(&'static str),
}

const ACTIONS: &[(&str, Need, &str)] = &[
    ("sqs:ListQueues", Need::Account, "the overview"),
    ("sqs:GetQueueUrl", Need::Watch, "finding a queue by name"),
    ("sqs:GetQueueAttributes", Need::Watch, "counts and settings"),
    (
        "sqs:ListDeadLetterSourceQueues",
        Need::Watch,
        "a DLQ's sources",
    ),
    (
        "sqs:ListQueueTags",
        Need::Watch,
        "tag filters and workers' log groups",
    ),
    (
        "sqs:ListMessageMoveTasks",
        Need::Watch,
        "showing move tasks",
    ),
    ("sqs:ReceiveMessage", Need::Read, "scans and jobs"),
    (
        "sqs:ChangeMessageVisibility",
        Need::Read,
        "releasing what a scan holds",
    ),
    (
        "sqs:SendMessage",
        Need::Change,
        "redrive, restore and import",
    ),
    (
        "sqs:DeleteMessage",
        Need::Change,
        "redrive, delete and custody",
    ),
    ("sqs:PurgeQueue", Need::Optional("purge"), "purge"),
    (
        "sqs:StartMessageMoveTask",
        Need::Optional("move-tasks"),
        "starting a move task",
    ),
    (
        "sqs:CancelMessageMoveTask",
        Need::Optional("move-tasks"),
        "cancelling a move task",
    ),
    ("lambda:ListEventSourceMappings", Need::Account, "consumers"),
    (
        "lambda:ListFunctions",
        Need::Account,
        "functions and their DLQs",
    ),
    (
        "lambda:GetFunctionConfiguration",
        Need::Watch,
        "timeouts and log groups",
    ),
    (
        "lambda:GetFunctionConcurrency",
        Need::Watch,
        "concurrency limits",
    ),
    (
        "lambda:ListFunctionEventInvokeConfigs",
        Need::Watch,
        "functions' destinations",
    ),
    (
        "lambda:InvokeFunction",
        Need::Optional("replay"),
        "replaying to a function",
    ),
    (
        "lambda:ListAliases",
        Need::Optional("replay"),
        "replaying to the alias that is in use",
    ),
    (
        "lambda:UpdateEventSourceMapping",
        Need::Optional("triggers"),
        "pausing or capping a trigger",
    ),
    ("logs:FilterLogEvents", Need::Read, "invocations and causes"),
    (
        "logs:DescribeLogGroups",
        Need::Optional("insights"),
        "a log group's class",
    ),
    (
        "logs:StartQuery",
        Need::Optional("insights"),
        "Infrequent Access logs, and statistics",
    ),
    (
        "logs:GetQueryResults",
        Need::Optional("insights"),
        "Infrequent Access logs, and statistics",
    ),
    (
        "logs:StopQuery",
        Need::Optional("insights"),
        "stopping an abandoned query",
    ),
    (
        "s3:GetObject",
        Need::Optional("s3"),
        "payloads that an extended client keeps in S3",
    ),
    ("sns:ListSubscriptions", Need::Account, "topics on the map"),
    (
        "sns:GetSubscriptionAttributes",
        Need::Watch,
        "subscriptions' DLQs",
    ),
    (
        "cloudwatch:GetMetricData",
        Need::Account,
        "history, ages and throttles",
    ),
    (
        "cloudwatch:DescribeAlarms",
        Need::Account,
        "the check for unwatched DLQs",
    ),
    (
        "kms:Decrypt",
        Need::Optional("kms"),
        "queues encrypted with your own key",
    ),
    (
        "kms:GenerateDataKey",
        Need::Optional("kms"),
        "queues encrypted with your own key",
    ),
];

pub struct Permission {
    pub action: &'static str,
    pub purpose: &'static str,
    /// No calls means that it has not been tried.
    pub usage: Usage,
}

pub(crate) fn permissions(usage: impl Fn(&str) -> Usage) -> Vec<Permission> {
    let called_by_nixie = ACTIONS
        .iter()
        .filter(|(action, ..)| !action.starts_with("kms:"));
    called_by_nixie
        .map(|(action, _, purpose)| Permission {
            action,
            purpose,
            usage: usage(action),
        })
        .collect()
}

/// The least policy for this configuration, with the optional features named in `with`.
pub fn iam_policy(config: &Config, with: &[String]) -> Value {
    let wanted = ACTIONS.iter().filter(|(_, need, _)| match need {
        Need::Change => !config.read_only,
        Need::Optional(feature) => {
            with.iter().any(|name| name == feature)
                && (!config.read_only || ["insights", "s3", "kms"].contains(feature))
        }
        _ => true,
    });
    let accounts = config.accounts();
    let patterns = if accounts.iter().any(|account| account.queues.is_empty()) {
        vec!["*"]
    } else {
        accounts
            .iter()
            .flat_map(|a| &a.queues)
            .map(String::as_str)
            .unique()
            .collect()
    };
    let (on_queues, others): (Vec<_>, Vec<_>) =
        wanted.partition(|(action, need, _)| action.starts_with("sqs:") && *need != Need::Account);
    let statement = |id: &str, actions: Vec<&(&str, Need, &str)>, resources: Vec<String>| json!({"Sid": id, "Effect": "Allow", "Action": actions.iter().map(|(action, ..)| action).collect_vec(), "Resource": resources});
    let mut statements = vec![
        statement(
            "Queues",
            on_queues,
            patterns
                .iter()
                .map(|pattern| format!("arn:*:sqs:*:*:{pattern}"))
                .collect(),
        ),
        statement("Discovery", others, vec!["*".into()]),
    ];
    let roles = accounts
        .iter()
        .filter_map(|account| account.role_arn.clone())
        .unique()
        .collect_vec();
    statements.extend((!roles.is_empty()).then(|| {
        statement(
            "OtherAccounts",
            vec![&("sts:AssumeRole", Need::Account, "")],
            roles,
        )
    }));
    json!({"Version": "2012-10-17", "Statement": statements})
}
