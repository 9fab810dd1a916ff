//! The demo: a shop whose payment gateway had a bad hour.

use std::io::Write;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::{
    Content, Runtime, Subscription, World,
    consumer::{Function, Logs, Verdict, throw},
    function_arn, queue_arn, topic_arn,
};

const MINUTE: i64 = 60_000;

/// Builds the shop and plays its last 90 minutes.
pub fn open(world: &mut World) {
    let present = world.now;
    orders(world, present);
    shipping(world, present);
    emails(world, present);
    thumbnails(world);
    invoices(world, present);
    let (mut order, mut last) = (48_000, present - 90 * MINUTE);
    world.producer = Some(Box::new(move |world| {
        let seconds =
            ((world.now - std::mem::replace(&mut last, world.now)) as f64 / 1000.0).min(10.0);
        traffic(world, seconds, &mut order);
    }));
    other_dead_letters(world, present);
    world.alarms = [
        "orders-dlq",
        "invoices-dlq",
        "shipments-dlq.fifo",
        "thumbnails-dlq",
    ]
    .map(String::from)
    .into();
    for (name, queue) in &mut world.queues {
        queue
            .attributes
            .insert("ReceiveMessageWaitTimeSeconds".into(), "20".into());
        let team = if name.starts_with("order") || name.starts_with("refund") {
            "payments"
        } else {
            "fulfilment"
        };
        queue.tags.insert("team".into(), team.into());
    }
    world
        .queue("thumbnails")
        .attributes
        .insert("ReceiveMessageWaitTimeSeconds".into(), "0".into());
    world.live_through(90 * 60, 5);
}

fn set(world: &mut World, queue: &str, attribute: &str, value: impl ToString) {
    world
        .queue(queue)
        .attributes
        .insert(attribute.into(), value.to_string());
}

fn subscribe(world: &mut World, topic: &str, queue: &str, raw: bool) -> usize {
    let condition = json!({"ArnEquals": {"aws:SourceArn": topic_arn(topic)}});
    let statement = json!({"Effect": "Allow", "Principal": {"Service": "sns.amazonaws.com"}, "Action": "sqs:SendMessage", "Resource": queue_arn(queue), "Condition": condition});
    set(
        world,
        queue,
        "Policy",
        json!({"Version": "2012-10-17", "Statement": [statement]}),
    );
    world.subscriptions.push(Subscription {
        topic: topic.into(),
        endpoint: queue_arn(queue),
        raw,
        ..Subscription::default()
    });
    world.subscriptions.len() - 1
}

fn orders(world: &mut World, present: i64) {
    world.create_pair("orders", "orders-dlq", 3);
    // Short, so that a redriven message that fails again is back within seconds.
    set(world, "orders", "VisibilityTimeout", 6);
    set(world, "orders-dlq", "MessageRetentionPeriod", 20 * 3600);
    subscribe(world, "order-placed", "orders", false);
    let charge = move |order: &Value, at: i64| {
        let (number, outage) = (
            order["order"].as_u64().unwrap_or(0),
            present - 50 * MINUTE..present - 12 * MINUTE,
        );
        match () {
            _ if order["total"]["tax"].is_null() => throw("KeyError", "'tax'"),
            _ if order["lines"]
                .as_array()
                .is_some_and(|lines| lines.len() > 8) =>
            {
                Verdict::Timeout
            }
            _ if outage.contains(&at) && number % 5 < 3 => throw(
                "GatewayTimeout",
                format!(
                    "payment gateway gave no answer within {} ms for order {number}",
                    800 + number % 97
                ),
            ),
            _ if order["total"]["currency"] == "XTS" && at < present => {
                throw("ValueError", "currency XTS is not on the price list")
            }
            _ => Verdict::Ok,
        }
    };
    let function = world.add_function(
        "charge-order",
        Function::new(Runtime::Python, Logs::MessageId, charge),
    );
    (function.timeout, function.init_ms, function.modified_at) = (1, 410.0, present - 12 * MINUTE);
    world.add_trigger("orders", "charge-order", 1).alias = Some("live".into());

    world.create_queue("order-analytics", &[]);
    let analytics = subscribe(world, "order-placed", "order-analytics", true);
    world.subscriptions[analytics].filter_policy = Some(r#"{"kind":["order"]}"#.into());
    world
        .add_function(
            "count-orders",
            Function::new(Runtime::Go, Logs::Nothing, |_, _| Verdict::Ok),
        )
        .init_ms = 70.0;
    world.add_trigger("order-analytics", "count-orders", 10);
}

fn shipping(world: &mut World, present: i64) {
    world.create_pair("shipments.fifo", "shipments-dlq.fifo", 5);
    set(world, "shipments.fifo", "VisibilityTimeout", 10);
    let book = move |shipment: &Value, at: i64| match shipment["depot"].as_str() {
        Some(depot @ ("leeds" | "porto"))
            if (present - 70 * MINUTE..present - 30 * MINUTE).contains(&at) =>
        {
            throw(
                "java.lang.IllegalStateException",
                format!("carrier account '{depot}' is suspended"),
            )
        }
        _ => Verdict::Ok,
    };
    let function = world.add_function(
        "book-carrier",
        Function::new(Runtime::Java, Logs::Field("shipment"), book),
    );
    (function.timeout, function.memory, function.init_ms) = (30, 1024, 2400.0);
    world.add_trigger("shipments.fifo", "book-carrier", 1);
}

fn emails(world: &mut World, present: i64) {
    world.create_pair("emails", "emails-dlq", 1000);
    let function = world.add_function(
        "send-email",
        Function::new(Runtime::NodeJson, Logs::MessageId, |_, _| Verdict::Ok),
    );
    (function.reserved_concurrency, function.modified_at) = (Some(0), present - 90 * MINUTE);
    world
        .add_trigger("emails", "send-email", 1)
        .partial_responses = true;
    set(world, "emails", "VisibilityTimeout", 60);
}

fn thumbnails(world: &mut World) {
    world.create_pair("thumbnails", "thumbnails-dlq", 5);
    world
        .queue("thumbnails")
        .tags
        .insert("nixie:log-groups".into(), "/ecs/thumbnailer".into());
    let resize = |task: &Value, _| match task["image"].as_str() {
        Some(image) if image.ends_with(".heic") => throw(
            "UnidentifiedImageError",
            format!("cannot identify image file '{image}'"),
        ),
        _ => Verdict::Ok,
    };
    let worker = world.add_function(
        "thumbnailer",
        Function::new(Runtime::Python, Logs::MessageId, resize),
    );
    (worker.container, worker.custom_log_group) = (true, Some("/ecs/thumbnailer".into()));
    world.add_trigger("thumbnails", "thumbnailer", 10);
}

/// Batches of ten, with JSON logs in which every error is wrapped in the same one.
fn invoices(world: &mut World, present: i64) {
    world.create_pair("invoices", "invoices-dlq", 5);
    let issue = move |invoice: &Value, at: i64| {
        let number = invoice["order"].as_u64().unwrap_or(0);
        let is_outage = (present - 45 * MINUTE..present - 35 * MINUTE).contains(&at);
        match invoice["office"].as_str() {
            _ if number.is_multiple_of(61) => {
                throw("AxiosError", "Request failed with status code 404")
            }
            _ if is_outage && number.is_multiple_of(2) => {
                throw("AxiosError", "Request failed with status code 503")
            }
            Some(office @ ("Leeds" | "Porto")) if number.is_multiple_of(23) => throw(
                "PeriodClosed",
                format!("Office {office} has closed its books"),
            ),
            _ => Verdict::Ok,
        }
    };
    let function = world.add_function(
        "issue-invoice",
        Function::new(Runtime::Node, Logs::MessageId, issue),
    );
    function.wraps_errors = true;
    world
        .add_trigger("invoices", "issue-invoice", 10)
        .partial_responses = true;
}

/// The DLQs that SQS's own redrive refuses.
fn other_dead_letters(world: &mut World, present: i64) {
    let healthy = |runtime| Function::new(runtime, Logs::Body, |_, _| Verdict::Ok);
    for queue in ["refund-failures", "loyalty-dlq", "stock-events-dlq"] {
        world.create_queue(queue, &[("MessageRetentionPeriod", "1209600")]);
    }
    world
        .add_function("issue-refund", healthy(Runtime::Node))
        .on_failure = Some("refund-failures".into());
    world.add_function("award-points", healthy(Runtime::DotNet));
    world.add_function("restock", healthy(Runtime::Node));
    let (topic, endpoint) = ("order-placed".into(), function_arn("award-points"));
    world.subscriptions.push(Subscription {
        topic,
        endpoint,
        dlq: Some("loyalty-dlq".into()),
        ..Subscription::default()
    });
    for n in 0..12 {
        world.now = present - (200 - n * 7) * MINUTE;
        let record = json!({
            "version": "1.0", "timestamp": crate::runtime::timestamp(world.now),
            "requestContext": {"requestId": world.uuid(), "functionArn": function_arn("issue-refund") + ":$LATEST", "condition": "RetriesExhausted", "approximateInvokeCount": 3},
            "requestPayload": {"refund": format!("RFD-{}", 66_000 + n), "order": 47_100 + n * 13, "amount": 1250 + n * 310},
            "responseContext": {"statusCode": 200, "executedVersion": "$LATEST", "functionError": "Unhandled"},
            "responsePayload": {"errorType": "LedgerLocked", "errorMessage": format!("ledger {} is locked for the nightly close", n % 3)},
        });
        world.send("refund-failures", Content::new(record.to_string()));
        if n < 5 {
            let envelope = world.envelope(
                "order-placed",
                &json!({"order": 47_300 + n, "points": 40 + n}).to_string(),
            );
            world.send("loyalty-dlq", Content::new(envelope));
        }
        if n < 3 {
            let detail = json!({"sku": format!("KETTLE-{}L", n + 1), "left": n});
            let event = json!({"version": "0", "id": world.uuid(), "detail-type": "Stock Low", "source": "example.shop", "detail": detail});
            let event = Content::new(event.to_string())
                .with(
                    "RULE_ARN",
                    "String",
                    "arn:aws:events:eu-west-1:000000000000:rule/stock-low",
                )
                .with("TARGET_ARN", "String", function_arn("restock"))
                .with("ERROR_CODE", "String", "NO_PERMISSIONS")
                .with(
                    "ERROR_MESSAGE",
                    "String",
                    "The rule is not allowed to invoke the function restock.",
                );
            world.send("stock-events-dlq", event);
        }
    }
    world.now = present;
}

fn new_order(world: &mut World, number: u64) -> Value {
    // One tenant's storefront leaves the tax out.
    let untaxed = world.chance(0.085);
    let tenant = if untaxed && world.chance(0.92) {
        "acme"
    } else {
        ["acme", "zeta", "northwind", "globex"][world.rng.usize(..4)]
    };
    let count = if world.chance(0.012) {
        9
    } else {
        world.rng.usize(1..3)
    };
    let skus = [
        "KETTLE-2L",
        "MUG-BLUE",
        "TEAPOT-6",
        "GRINDER-X",
        "FILTER-100",
    ];
    let lines: Vec<Value> = (0..count)
        .map(|_| json!({"sku": skus[world.rng.usize(..5)], "quantity": world.rng.u32(1..4)}))
        .collect();
    let (net, currency) = (
        world.rng.u32(900..24_000),
        if world.chance(0.004) { "XTS" } else { "EUR" },
    );
    let mut total = json!({"net": net, "currency": currency});
    if !untaxed {
        total["tax"] = json!(net / 5);
    }
    json!({"order": number, "tenant": tenant, "customer": {"id": world.rng.u32(1..900)}, "total": total, "lines": lines})
}

fn traffic(world: &mut World, seconds: f64, number: &mut u64) {
    let due =
        |world: &mut World, per_second: f64| (per_second * seconds + world.rng.f64()) as usize;
    for _ in 0..due(world, 0.68) {
        *number += 1;
        let order = new_order(world, *number);
        world.publish("order-placed", Content::new(order.to_string()));
        let office = ["Leeds", "Porto", "Ghent"][*number as usize % 3];
        if *number % 5 < 2 {
            let invoice = json!({"invoice": format!("INV-{}", *number + 600_000), "order": *number, "office": office});
            world.send("invoices", Content::new(invoice.to_string()));
        }
    }
    for _ in 0..due(world, 0.08) {
        let depot = ["leeds", "porto", "ghent", "turin"][world.rng.usize(..4)];
        let shipment = json!({"shipment": format!("SHP-{}", world.rng.u32(100_000..999_999)), "order": *number, "depot": depot});
        world.send(
            "shipments.fifo",
            Content::new(shipment.to_string()).in_group(depot),
        );
    }
    for _ in 0..due(world, 0.2) {
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        let _ = write!(gzip, "{}", json!({"template": "receipt", "order": *number}));
        let body = BASE64_STANDARD.encode(gzip.finish().unwrap_or_default());
        world.send(
            "emails",
            Content::new(body).with("content-encoding", "String", "gzip"),
        );
    }
    for _ in 0..due(world, 0.1) {
        let kind = if world.chance(0.05) { "heic" } else { "jpg" };
        let task =
            json!({"image": format!("reviews/{:08x}.{kind}", world.rng.u32(..)), "width": 320});
        world.send(
            "thumbnails",
            Content::new(task.to_string()).with("tenant", "String", "zeta"),
        );
    }
    world.record_metric("NumberOfEmptyReceives", "thumbnails", seconds * 40.0);
}
