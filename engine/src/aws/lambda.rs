use aws_config::retry::RetryConfig;
use aws_sdk_lambda::{
    operation::{RequestId, invoke::InvokeOutput},
    primitives::Blob,
    types as lambda,
};
use futures::FutureExt;
use model::{Function, Result, Trigger, TriggerChange, function_name};

use super::{Aws, timeouts};

/// `ListFunctions` and `GetFunctionConfiguration` answer with different types that have the same fields.
macro_rules! function {
    ($answer:expr) => {{
        let answer = $answer;
        let name = answer.function_name.unwrap_or_default();
        Function {
            arn: answer.function_arn.unwrap_or_default(),
            runtime: answer.runtime.map(|runtime| runtime.to_string()),
            timeout: answer.timeout.unwrap_or(3).into(),
            memory_mb: answer.memory_size.unwrap_or(128),
            log_group: answer
                .logging_config
                .and_then(|logging| logging.log_group)
                .unwrap_or(format!("/aws/lambda/{name}")),
            modified_at: answer.last_modified.and_then(|at| at.parse().ok()),
            failure_targets: answer
                .dead_letter_config
                .and_then(|dlq| dlq.target_arn)
                .filter(|arn| !arn.is_empty())
                .into_iter()
                .collect(),
            name,
            ..Function::default()
        }
    }};
}

fn trigger(mapping: lambda::EventSourceMappingConfiguration) -> Option<Trigger> {
    Some(Trigger {
        partial_responses: mapping
            .function_response_types()
            .contains(&lambda::FunctionResponseType::ReportBatchItemFailures),
        hidden_filters: mapping.kms_key_arn.is_some() && mapping.filter_criteria.is_none(),
        id: mapping.uuid?,
        queue_arn: mapping
            .event_source_arn
            .filter(|arn| arn.contains(":sqs:"))?,
        function_arn: mapping.function_arn?,
        batch_size: mapping.batch_size.unwrap_or(10),
        window: mapping
            .maximum_batching_window_in_seconds
            .unwrap_or(0)
            .into(),
        state: mapping.state.unwrap_or_default(),
        max_concurrency: mapping
            .scaling_config
            .and_then(|scaling| scaling.maximum_concurrency),
        filters: mapping
            .filter_criteria
            .and_then(|c| c.filters)
            .into_iter()
            .flatten()
            .filter_map(|f| f.pattern)
            .collect(),
    })
}

/// Where Lambda sends the results of asynchronous invocations.
#[derive(Default)]
pub struct Destinations {
    pub on_success: Option<String>,
    pub on_failure: Option<String>,
}

impl From<lambda::DestinationConfig> for Destinations {
    fn from(config: lambda::DestinationConfig) -> Self {
        let on_success = config.on_success.and_then(|on| on.destination);
        let on_failure = config.on_failure.and_then(|on| on.destination);
        Self {
            on_success: on_success.filter(|arn| !arn.is_empty()),
            on_failure: on_failure.filter(|arn| !arn.is_empty()),
        }
    }
}

/// The alias or version in a function's ARN.
fn qualifier(arn: &str) -> &str {
    arn.split(':').nth(7).unwrap_or("$LATEST")
}

impl Aws {
    fn lambda(&self) -> &aws_sdk_lambda::Client {
        self.lambda
            .get_or_init(|| aws_sdk_lambda::Client::new(&self.sdk))
    }

    pub async fn triggers(&self) -> Result<Vec<Trigger>> {
        let request = self.lambda().list_event_source_mappings();
        let (mut pages, mut triggers) = (request.into_paginator().send(), Vec::new());
        while let Some(page) = pages.next().await {
            let page = self.note("lambda:ListEventSourceMappings", "this account", page)?;
            triggers.extend(
                page.event_source_mappings
                    .into_iter()
                    .flatten()
                    .filter_map(trigger),
            );
        }
        Ok(triggers)
    }

    pub async fn functions(&self) -> Result<Vec<Function>> {
        let (mut pages, mut functions) = (
            self.lambda().list_functions().into_paginator().send(),
            Vec::new(),
        );
        while let Some(page) = pages.next().await {
            functions.extend(
                self.note("lambda:ListFunctions", "this account", page)?
                    .functions
                    .into_iter()
                    .flatten()
                    .map(|f| function!(f)),
            );
        }
        Ok(functions)
    }

    /// An alias or version in `name` selects that version's settings.
    pub async fn function(&self, name: &str) -> Result<Function> {
        let answer = self
            .lambda()
            .get_function_configuration()
            .function_name(name)
            .send()
            .boxed()
            .await;
        Ok(function!(self.note(
            "lambda:GetFunctionConfiguration",
            &format!("the function {}", function_name(name)),
            answer
        )?))
    }

    pub async fn reserved_concurrency(&self, name: &str) -> Result<Option<i32>> {
        let answer = self
            .lambda()
            .get_function_concurrency()
            .function_name(name)
            .send()
            .boxed()
            .await;
        Ok(self
            .note("lambda:GetFunctionConcurrency", name, answer)?
            .reserved_concurrent_executions)
    }

    /// One for each alias or version that has any.
    async fn invoke_configs(&self, name: &str) -> Result<Vec<lambda::FunctionEventInvokeConfig>> {
        let request = self
            .lambda()
            .list_function_event_invoke_configs()
            .function_name(name);
        let configs = request
            .into_paginator()
            .items()
            .send()
            .try_collect()
            .boxed()
            .await;
        self.note(
            "lambda:ListFunctionEventInvokeConfigs",
            function_name(name),
            configs,
        )
    }

    /// Those of all the function's aliases and versions.
    pub async fn failure_destinations(&self, name: &str) -> Result<Vec<String>> {
        let configs = self.invoke_configs(name).await?.into_iter();
        Ok(configs
            .filter_map(|config| Destinations::from(config.destination_config?).on_failure)
            .collect())
    }

    /// Those of the one alias or version that `arn` names.
    pub async fn destinations(&self, arn: &str) -> Result<Destinations> {
        let unqualified = arn.split(':').take(7).collect::<Vec<_>>().join(":");
        let configs = self.invoke_configs(&unqualified).await?;
        let own = configs
            .into_iter()
            .find(|config| qualifier(config.function_arn().unwrap_or_default()) == qualifier(arn));
        Ok(own
            .and_then(|config| config.destination_config)
            .map(Destinations::from)
            .unwrap_or_default())
    }

    /// Their ARNs.
    pub async fn aliases(&self, function: &str) -> Result<Vec<String>> {
        let request = self.lambda().list_aliases().function_name(function);
        let aliases = request
            .into_paginator()
            .items()
            .send()
            .try_collect()
            .boxed()
            .await;
        let aliases = self.note("lambda:ListAliases", function_name(function), aliases)?;
        Ok(aliases
            .into_iter()
            .filter_map(|alias| alias.alias_arn)
            .collect())
    }

    pub async fn change_trigger(&self, trigger: &Trigger, change: &TriggerChange) -> Result<()> {
        let request = self
            .lambda()
            .update_event_source_mapping()
            .uuid(&trigger.id);
        let request = match change {
            TriggerChange::Pause => request.enabled(false),
            TriggerChange::Resume => request.enabled(true),
            TriggerChange::Cap(most) => request.scaling_config(
                lambda::ScalingConfig::builder()
                    .set_maximum_concurrency(*most)
                    .build(),
            ),
        };
        self.note(
            "lambda:UpdateEventSourceMapping",
            trigger.function(),
            request.send().boxed().await,
        )
        .map(drop)
    }

    async fn invoke_once(
        &self,
        arn: &str,
        event: &str,
        kind: lambda::InvocationType,
    ) -> Result<InvokeOutput> {
        let once = aws_sdk_lambda::config::Builder::default()
            .retry_config(RetryConfig::disabled())
            .timeout_config(timeouts(910));
        let request = self
            .lambda()
            .invoke()
            .function_name(arn)
            .invocation_type(kind)
            .payload(Blob::new(event))
            .customize()
            .config_override(once);
        self.note(
            "lambda:InvokeFunction",
            function_name(arn),
            request.send().boxed().await,
        )
    }

    /// Hands an event to Lambda's own queue, never twice. Returns the request id that the function will run under.
    pub async fn invoke_later(&self, arn: &str, event: &str) -> Result<String> {
        let answer = self
            .invoke_once(arn, event, lambda::InvocationType::Event)
            .await?;
        Ok(answer
            .request_id()
            .unwrap_or("an asynchronous event")
            .into())
    }

    /// One synchronous invoke, never repeated here. The inner error is what the function reported.
    pub async fn invoke(&self, arn: &str, event: &str) -> Result<Result<(), String>> {
        let answer = self
            .invoke_once(arn, event, lambda::InvocationType::RequestResponse)
            .await?;
        let reply: serde_json::Value = answer
            .payload
            .and_then(|p| serde_json::from_slice(p.as_ref()).ok())
            .unwrap_or_default();
        Ok(match answer.function_error {
            Some(kind) => Err(format!(
                "{}: {}",
                reply["errorType"].as_str().unwrap_or(&kind),
                reply["errorMessage"].as_str().unwrap_or_default()
            )),
            None if reply["batchItemFailures"]
                .as_array()
                .is_some_and(|failed| !failed.is_empty()) =>
            {
                Err("batchItemFailures: the function listed it as failed".into())
            }
            None => Ok(()),
        })
    }
}
