//! The three batch calls, whose entries succeed or fail one by one.

use std::{
    collections::{BTreeMap, HashSet},
    hash::{DefaultHasher, Hash, Hasher},
};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    Attribute, Content, Stored, World,
    wire::{Answer, ok, refuse},
};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(super) struct Entry {
    id: String,
    receipt_handle: String,
    visibility_timeout: i64,
    message_body: String,
    message_attributes: BTreeMap<String, Attribute>,
    message_system_attributes: BTreeMap<String, Attribute>,
    message_group_id: Option<String>,
    message_deduplication_id: Option<String>,
    delay_seconds: Option<i64>,
}

impl Entry {
    fn take_content(&mut self) -> Content {
        Content {
            body: std::mem::take(&mut self.message_body),
            attributes: std::mem::take(&mut self.message_attributes),
            group: self.message_group_id.take(),
            trace: self
                .message_system_attributes
                .remove("AWSTraceHeader")
                .and_then(|a| a.string_value),
        }
    }
}

pub(super) fn handle(
    world: &mut World,
    action: &str,
    name: &str,
    mut entries: Vec<Entry>,
) -> Answer {
    let contents: Vec<Content> = entries.iter_mut().map(Entry::take_content).collect();
    let broken = match entries.len() {
        0 => Some("EmptyBatchRequest"),
        11.. => Some("TooManyEntriesInBatchRequest"),
        n if entries.iter().map(|e| &e.id).collect::<HashSet<_>>().len() < n => {
            Some("BatchEntryIdsNotDistinct")
        }
        _ if contents.iter().map(Content::size).sum::<usize>() > 1 << 20 => {
            Some("BatchRequestTooLong")
        }
        _ => None,
    };
    if let Some(code) = broken {
        return Err(refuse(
            code,
            "A batch takes 1 to 10 distinct entries, of 1 MiB in all.",
        ));
    }
    let (mut successful, mut failed) = (Vec::new(), Vec::new());
    for (entry, content) in entries.iter().zip(contents) {
        let result = match action {
            _ if world.chance(world.faults.entry_failure) => {
                Err(refuse("InternalError", "Try this entry again."))
            }
            "SendMessageBatch" => send(world, name, entry, content),
            _ => use_handle(world, action, name, entry),
        };
        match result {
            Ok(answer) => successful.push(answer),
            Err(no) => failed
                .push(json!({"Id": entry.id, "Code": no.code, "Message": no.message, "SenderFault": no.status < 500})),
        }
    }
    ok(json!({"Successful": successful, "Failed": failed}))
}

fn scripted(world: &mut World, action: &str, content: &Content) -> Answer<()> {
    match world
        .faults
        .refuse
        .as_mut()
        .is_some_and(|refuses| refuses(action, content))
    {
        true => Err(refuse(
            "InvalidParameterValue",
            "The sandbox was told to refuse this entry.",
        )),
        false => Ok(()),
    }
}

fn send(world: &mut World, name: &str, entry: &Entry, content: Content) -> Answer<Value> {
    scripted(world, "SendMessageBatch", &content)?;
    let now = world.now;
    let queue = world.queue(name);
    let forbidden =
        |c: char| (c < ' ' && !"\t\n\r".contains(c)) || matches!(c, '\u{fffe}' | '\u{ffff}');
    if content.body.is_empty() || content.body.chars().any(forbidden) {
        return Err(refuse(
            "InvalidMessageContents",
            "The body is empty or has a forbidden character.",
        ));
    }
    let by_content = queue
        .attributes
        .get("ContentBasedDeduplication")
        .is_some_and(|on| on == "true");
    let deduplication_id = entry.message_deduplication_id.clone().or_else(|| {
        let mut hasher = by_content.then(DefaultHasher::new)?;
        content.body.hash(&mut hasher);
        Some(hasher.finish().to_string())
    });
    let invalid = match () {
        _ if content.size() as i64 > queue.number("MaximumMessageSize") => {
            Some("The message is too long.")
        }
        _ if content.attributes.len() > 10 => Some("A message takes at most 10 attributes."),
        _ if queue.fifo && content.group.is_none() => Some("MessageGroupId is required."),
        _ if queue.fifo != deduplication_id.is_some() => {
            Some("MessageDeduplicationId is for FIFO queues, which need it.")
        }
        _ if queue.fifo && entry.delay_seconds.is_some() => {
            Some("FIFO queues take no DelaySeconds.")
        }
        _ => None,
    };
    if let Some(reason) = invalid {
        return Err(refuse("InvalidParameterValue", reason));
    }
    let delay = entry.delay_seconds.unwrap_or(queue.number("DelaySeconds"));
    let earlier = deduplication_id
        .as_ref()
        .and_then(|id| queue.recent_sends.get(id))
        .filter(|(at, _)| now - at < 300_000);
    let id = match earlier {
        Some((_, id)) => id.clone(),
        None => {
            let id = world.add(name, content, deduplication_id.clone(), delay);
            world
                .queue(name)
                .recent_sends
                .extend(deduplication_id.map(|key| (key, (now, id.clone()))));
            id
        }
    };
    world.timeline.changed();
    Ok(json!({"Id": entry.id, "MessageId": id, "MD5OfMessageBody": ""}))
}

fn use_handle(world: &mut World, action: &str, name: &str, entry: &Entry) -> Answer<Value> {
    let mut parts = entry.receipt_handle.split(':').map(str::parse::<u64>);
    let (Some(Ok(seq)), Some(Ok(generation))) = (parts.next(), parts.next()) else {
        return Err(refuse(
            "ReceiptHandleIsInvalid",
            "That is not a receipt handle.",
        ));
    };
    let (now, deleting) = (world.now, action == "DeleteMessageBatch");
    let queue = world.queue(name);
    let (fifo, message) = (queue.fifo, queue.messages.get(&seq));
    let newest = message.filter(|message| u64::from(message.receives) == generation);
    let live = newest.is_some_and(Stored::is_hidden);
    let (gone, content) = (
        message.is_none(),
        newest.map(|message| message.content.clone()),
    );
    if let Some(id) = message.map(|message| message.id.clone()) {
        world.note(
            &id,
            format_args!(
                "{action}({}) with handle {generation}",
                entry.visibility_timeout
            ),
        );
    }
    match content {
        Some(content) if live || (deleting && !fifo) => {
            scripted(world, action, &content)?;
            match entry.visibility_timeout {
                _ if deleting => world.delete(name, seq),
                0 => world.queue(name).hide(seq, None),
                seconds => world.queue(name).hide(seq, Some(now + seconds * 1000)),
            }
            if entry.visibility_timeout == 0 {
                world.timeline.changed();
            }
        }
        // A standard queue acknowledges a stale handle and deletes nothing.
        _ if deleting && (!fifo || gone) => {}
        _ => {
            return Err(refuse(
                "InvalidParameterValue",
                "The receipt handle has expired.",
            ));
        }
    }
    Ok(json!({"Id": entry.id}))
}
