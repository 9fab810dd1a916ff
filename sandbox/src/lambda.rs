//! Lambda's REST protocol.

use axum::http::request::Parts;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use crate::{
    Content, Stored, World,
    consumer::{Function, Trigger, Verdict},
    function_arn, queue_arn,
    sns::field,
    wire::{Answer, ok, page, parse, refuse, respond},
};

pub(crate) fn action(parts: &Parts) -> &'static str {
    let path: Vec<&str> = parts
        .uri
        .path()
        .trim_matches('/')
        .split('/')
        .skip(1)
        .collect();
    match (parts.method.as_str(), &path[..]) {
        ("GET", ["event-source-mappings"]) => "ListEventSourceMappings",
        ("PUT", ["event-source-mappings", _]) => "UpdateEventSourceMapping",
        ("GET", ["functions"]) => "ListFunctions",
        ("GET", ["functions", _, "configuration"]) => "GetFunctionConfiguration",
        ("GET", ["functions", _, "concurrency"]) => "GetFunctionConcurrency",
        ("GET", ["functions", _, "event-invoke-config", "list"]) => {
            "ListFunctionEventInvokeConfigs"
        }
        ("GET", ["functions", _, "aliases"]) => "ListAliases",
        ("POST", ["functions", _, "invocations"]) => "Invoke",
        _ => "Unknown",
    }
}

fn mapping((index, trigger): (usize, &Trigger)) -> Value {
    let alias = trigger
        .alias
        .as_ref()
        .map(|alias| format!(":{alias}"))
        .unwrap_or_default();
    json!({
        "UUID": index.to_string(), "EventSourceArn": queue_arn(&trigger.queue),
        "FunctionArn": function_arn(&trigger.function) + &alias,
        "BatchSize": trigger.batch_size, "MaximumBatchingWindowInSeconds": trigger.window,
        "State": if trigger.disabled { "Disabled" } else { "Enabled" },
        "FunctionResponseTypes": if trigger.partial_responses { vec!["ReportBatchItemFailures"] } else { vec![] },
        "ScalingConfig": trigger.max_concurrency.map(|most| json!({"MaximumConcurrency": most})),
        "FilterCriteria": trigger.filter.as_ref().map(|pattern| json!({"Filters": [{"Pattern": pattern}]})),
    })
}

fn configuration((name, function): (&String, &Function)) -> Value {
    json!({
        "FunctionName": name, "FunctionArn": function_arn(name), "Runtime": function.runtime.identifier(),
        "Timeout": function.timeout, "MemorySize": function.memory, "Version": "$LATEST",
        "LastModified": crate::runtime::timestamp(function.modified_at).replace('Z', "+0000"),
        "LoggingConfig": {"LogGroup": function.log_group(name)},
        "DeadLetterConfig": function.dlq.as_ref().map(|dlq| json!({"TargetArn": queue_arn(dlq)})),
    })
}

pub(crate) fn handle(world: &mut World, action: &str, parts: &Parts, body: &[u8]) -> Answer {
    let query = |name| field(parts.uri.query().unwrap_or_default().as_bytes(), name);
    let subject = percent_decode_str(parts.uri.path().split('/').nth(3).unwrap_or_default())
        .decode_utf8_lossy();
    let missing = || refuse("ResourceNotFoundException", format!("Not found: {subject}"));
    match action {
        "ListEventSourceMappings" => {
            let source = query("EventSourceArn");
            let wanted = |t: &Trigger| {
                source
                    .as_ref()
                    .is_none_or(|arn| *arn == queue_arn(&t.queue))
            };
            let is_lambda = |t: &Trigger| {
                world
                    .functions
                    .get(&t.function)
                    .is_none_or(|f| !f.container)
            };
            let all = world
                .triggers
                .iter()
                .enumerate()
                .filter(|(_, t)| wanted(t) && is_lambda(t))
                .map(mapping);
            let (mappings, next) = page(all.collect(), query("Marker").as_deref(), 100);
            return ok(json!({"EventSourceMappings": mappings, "NextMarker": next}));
        }
        "UpdateEventSourceMapping" => {
            let (request, index): (Value, usize) =
                (parse(body)?, subject.parse().map_err(|_| missing())?);
            let trigger = world.triggers.get_mut(index).ok_or_else(missing)?;
            trigger.disabled = request["Enabled"]
                .as_bool()
                .map_or(trigger.disabled, |enabled| !enabled);
            if let Some(scaling) = request.get("ScalingConfig") {
                trigger.max_concurrency = scaling["MaximumConcurrency"].as_u64();
            }
            return ok(mapping((index, trigger)));
        }
        "ListFunctions" => {
            let all = world
                .functions
                .iter()
                .filter(|(_, function)| !function.container)
                .map(configuration);
            let (functions, next) = page(all.collect(), query("Marker").as_deref(), 50);
            return ok(json!({"Functions": functions, "NextMarker": next}));
        }
        _ => {}
    }
    let name = subject
        .rsplit("function:")
        .next()
        .and_then(|name| name.split(':').next())
        .unwrap_or_default();
    let (name, function) = world.functions.get_key_value(name).ok_or_else(missing)?;
    match action {
        "GetFunctionConfiguration" => ok(configuration((name, function))),
        "GetFunctionConcurrency" => {
            ok(json!({"ReservedConcurrentExecutions": function.reserved_concurrency}))
        }
        "ListAliases" => {
            let alias = |alias| json!({"Name": alias, "AliasArn": format!("{}:{alias}", function_arn(name))});
            ok(json!({"Aliases": function.aliases.iter().map(alias).collect::<Vec<_>>()}))
        }
        "ListFunctionEventInvokeConfigs" => {
            ok(json!({"FunctionEventInvokeConfigs": invoke_configs(name, function)}))
        }
        "Invoke" => {
            let name = name.clone();
            let event = String::from_utf8_lossy(body);
            let kind = parts.headers.get("x-amz-invocation-type");
            if kind.is_some_and(|kind| kind == "Event") {
                invoke_later(world, &name, &subject, &event)
            } else {
                invoke(world, &name, &subject, &event)
            }
        }
        _ => Err(refuse(
            "UnsupportedOperation",
            "The sandbox does not implement this call.",
        )),
    }
}

/// The function and each of its aliases have the same destinations.
fn invoke_configs(name: &str, function: &Function) -> Vec<Value> {
    if function.on_success.is_none() && function.on_failure.is_none() {
        return Vec::new();
    }
    let config = |qualifier| {
        json!({
            "FunctionArn": format!("{}:{qualifier}", function_arn(name)),
            "DestinationConfig": {
                "OnSuccess": {"Destination": function.on_success.as_deref().map(queue_arn)},
                "OnFailure": {"Destination": function.on_failure.as_deref().map(queue_arn)},
            },
        })
    };
    let aliases = function.aliases.iter().map(String::as_str);
    aliases.chain(["$LATEST"]).map(config).collect()
}

fn run(world: &mut World, name: &str, arn: &str, event: &str) -> Verdict {
    let event = Stored {
        id: world.uuid(),
        content: Content::new(event).into(),
        ..Stored::default()
    };
    let verdict = world
        .invoke(name, std::slice::from_ref(&event), false)
        .1
        .remove(0);
    if world.keeps_ledger
        && verdict == Verdict::Ok
        && let Some(function) = world.functions.get_mut(name)
    {
        function.handled.push(event);
        function.invoked_as.push(arn.into());
    }
    verdict
}

fn invoke(world: &mut World, name: &str, arn: &str, event: &str) -> Answer {
    let mut triggers = world.triggers.iter();
    let lists_failures =
        triggers.any(|trigger| trigger.function == name && trigger.partial_responses);
    let (kind, message) = match run(world, name, arn, event) {
        Verdict::Ok => return ok(Value::Null),
        Verdict::Throw(..) if lists_failures => {
            return ok(json!({"batchItemFailures": [{"itemIdentifier": "1"}]}));
        }
        Verdict::Throw(kind, message) => (kind, message),
        _ => ("Runtime.ExitError".into(), "The runtime exited.".into()),
    };
    let error = json!({"errorType": kind, "errorMessage": message}).to_string();
    Ok(respond(
        200,
        &[("x-amz-function-error", "Unhandled")],
        error,
    ))
}

/// Runs it at once and only once, where Lambda would queue it and try three times.
fn invoke_later(world: &mut World, name: &str, arn: &str, event: &str) -> Answer {
    let request_id = world.uuid();
    let succeeded = run(world, name, arn, event) == Verdict::Ok;
    let function = &world.functions[name];
    let (destination, dlq) = if succeeded {
        (function.on_success.clone(), None)
    } else {
        (function.on_failure.clone(), function.dlq.clone())
    };
    if let Some(queue) = destination {
        let context = json!({"requestId": request_id, "functionArn": arn});
        let record = format!(r#"{{"requestContext":{context},"requestPayload":{event}}}"#);
        world.send(&queue, Content::new(record));
    }
    if let Some(queue) = dlq {
        let letter = Content::new(event)
            .with("RequestID", "String", &request_id)
            .with("ErrorCode", "Number", "200")
            .with("ErrorMessage", "String", "The function failed.");
        world.send(&queue, letter);
    }
    Ok(respond(202, &[("x-amzn-requestid", &request_id)], ""))
}
