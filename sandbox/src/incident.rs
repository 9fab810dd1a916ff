//! Generated incidents whose true causes are known, to measure how well Nixie explains them.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::{
    Content, Runtime, World,
    consumer::{Function, Logs, Verdict, throw},
};

pub const SOURCE: &str = "incident";
pub const DLQ: &str = "incident-dlq";

#[derive(Clone, Debug)]
pub struct Plan {
    pub runtime: Runtime,
    pub logs: Logs,
    pub batch_size: usize,
    pub partial_responses: bool,
    pub container: bool,
    /// How many messages are made to fail. Twice as many healthy ones flow beside them.
    pub messages: usize,
    /// Which of the two lists of errors to draw from.
    pub held_out: bool,
}

impl Plan {
    /// Consecutive numbers walk every runtime, logging style and kind of batch: 96 in all.
    pub fn numbered(n: u64) -> Self {
        use Runtime::*;
        let n = n as usize;
        let (batch_size, partial_responses, container) = [
            (1, false, false),
            (5, false, false),
            (10, true, false),
            (10, false, true),
        ][n / 24 % 4];
        Self {
            runtime: [Node, NodeJson, Python, Java, Go, DotNet][n % 6],
            logs: [
                Logs::MessageId,
                Logs::Body,
                Logs::Field("order"),
                Logs::Nothing,
            ][n / 6 % 4],
            batch_size,
            partial_responses,
            container,
            messages: 80,
            held_out: false,
        }
    }
}

const CAUSES: usize = 9;

fn failure(cause: usize, held_out: bool, payload: &Value, at: i64) -> Verdict {
    let (order, amount) = (
        payload["order"].as_str().unwrap_or_default(),
        &payload["amount"],
    );
    let (customer, noise) = (
        &payload["customer"]["id"],
        (at as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 16,
    );
    let email = payload["customer"]["email"].as_str().unwrap_or_default();
    match (held_out, cause) {
        (_, 7) => Verdict::Timeout,
        (_, 8) => Verdict::OutOfMemory,
        (false, 0) => throw(
            "GatewayTimeout",
            format!("gateway gave no answer within {} ms", 2900 + noise % 200),
        ),
        (false, 1) => throw("KeyError", "'tax'"),
        (false, 2) => throw(
            "ValueError",
            format!("negative quantity {amount} in order {order}"),
        ),
        (false, 3) => throw(
            "ConnectionError",
            format!("connect ECONNREFUSED 192.0.2.{}:5432", noise % 250),
        ),
        (false, 4) => throw(
            "ValidationError",
            format!("address \"{email}\" is not deliverable"),
        ),
        (false, 5) => throw(
            "ConflictException",
            format!(
                "customer {customer} changed at {}",
                crate::runtime::timestamp(at)
            ),
        ),
        (false, _) => throw(
            "ValueError",
            format!("unknown price list, trace {noise:012x}"),
        ),
        (true, 0) => throw(
            "RateLimitExceeded",
            format!(
                "429 from https://api.example.com/v2/accounts/{customer}?try={}",
                noise % 9
            ),
        ),
        (true, 1) => throw(
            "TypeError",
            "Cannot read properties of null (reading 'zip')",
        ),
        (true, 2) => throw(
            "IntegrityError",
            format!(
                "duplicate key value violates unique constraint; Key (ref)=({order}) already exists"
            ),
        ),
        (true, 3) => throw(
            "MailRejected",
            format!("550 mailbox {email} is unavailable"),
        ),
        (true, 4) => throw(
            "FileNotFoundError",
            format!("no such file /tmp/work/{noise:x}/invoice_{amount}.pdf"),
        ),
        (true, 5) => throw(
            "LimitError",
            format!("amount ${amount}.50 is over the limit for cus_{noise:X}"),
        ),
        (true, _) => throw(
            "TypeError",
            format!("expected a list at position {}, got a string", noise % 40),
        ),
    }
}

/// Words that this cause's error has, and no other's.
pub fn sign(cause: usize, held_out: bool) -> &'static str {
    let signs = [
        [
            "gave no answer",
            "'tax'",
            "negative quantity",
            "ECONNREFUSED",
            "not deliverable",
            "changed at",
            "unknown price list",
        ],
        [
            "429 from",
            "reading 'zip'",
            "duplicate key",
            "550 mailbox",
            "no such file",
            "over the limit",
            "expected a list",
        ],
    ];
    signs[usize::from(held_out)]
        .iter()
        .chain(&["Timed out", "Out of memory"])
        .nth(cause)
        .unwrap_or(&"")
}

/// Plays the incident through the last hour. Returns each message's true cause by id; a healthy one has none.
pub fn stage(world: &mut World, plan: &Plan) -> HashMap<String, Option<usize>> {
    world.create_pair(SOURCE, DLQ, 3);
    let causes = if plan.container { CAUSES - 2 } else { CAUSES };
    let (mut fates, mut payloads) = (HashMap::new(), Vec::new());
    for n in 0..plan.messages * 3 {
        let (order, customer) = (
            format!("ORD-{}", 400_000 + n * 7),
            world.rng.u32(10_000..10_000 + plan.messages as u32 * 2),
        );
        let email: String = (0..7).map(|_| world.rng.lowercase()).collect();
        let customer = json!({"id": customer, "email": email + "@example.com"});
        let fate = (n % 3 == 0).then(|| world.rng.usize(..causes));
        payloads.push((
            json!({"order": order, "customer": customer, "amount": world.rng.u32(100..99_000)}),
            fate,
        ));
        fates.insert(order, fate);
    }
    world.rng.shuffle(&mut payloads);
    let held_out = plan.held_out;
    let handler = move |payload: &Value, at| {
        let fate = payload["order"]
            .as_str()
            .and_then(|order| *fates.get(order)?);
        fate.map_or(Verdict::Ok, |cause| failure(cause, held_out, payload, at))
    };
    let function = world.add_function(
        "incident-handler",
        Function::new(plan.runtime, plan.logs, handler),
    );
    if plan.container {
        (function.container, function.custom_log_group) = (true, Some("/ecs/incident".into()));
        world
            .queue(SOURCE)
            .tags
            .insert("nixie:log-groups".into(), "/ecs/incident".into());
    }
    world
        .add_trigger(SOURCE, "incident-handler", plan.batch_size)
        .partial_responses = plan.partial_responses;

    let (present, mut truth) = (world.now, HashMap::new());
    let mut waves = payloads.chunks(payloads.len().div_ceil(60).max(1));
    for step in (30..360).rev() {
        world.now = present - step * 10_000;
        for (payload, fate) in waves.next().unwrap_or_default() {
            truth.insert(world.send(SOURCE, Content::new(payload.to_string())), *fate);
        }
        world.tick();
    }
    world.now = present;
    truth
}
