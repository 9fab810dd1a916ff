//! Errors that a message carries itself.

use model::{Fault, Layer, Message};

use super::{Decoded, json};

/// Attribute names for an error's type, message and stack trace.
const HEADERS: [[&str; 3]; 4] = [
    ["ERROR_CODE", "ERROR_MESSAGE", ""],
    ["", "ErrorMessage", ""],
    [
        "MT-Fault-ExceptionType",
        "MT-Fault-Message",
        "MT-Fault-StackTrace",
    ],
    [
        "NServiceBus.ExceptionInfo.ExceptionType",
        "NServiceBus.ExceptionInfo.Message",
        "NServiceBus.ExceptionInfo.StackTrace",
    ],
];

/// The error, and its stack trace if there is one.
pub fn stated_fault(message: &Message, decoded: &Decoded) -> Option<(Fault, Option<String>)> {
    let packed = message
        .attribute("NServiceBus.AmazonSQS.Headers")
        .and_then(json::object);
    let header = |name: &str| {
        message
            .attribute(name)
            .map(String::from)
            .or_else(|| Some(packed.as_ref()?.text(name)?.into()))
    };
    if let Some([kind, text, trace]) = HEADERS.iter().find(|names| header(names[1]).is_some()) {
        return Some((
            Fault {
                kind: header(kind),
                message: header(text),
            },
            header(trace),
        ));
    }
    let record = decoded
        .envelope(Layer::LambdaDestination)
        .or_else(|| decoded.envelope(Layer::StreamFailure))?;
    let response = record.object("responsePayload");
    let field = |name| Some(response.as_ref()?.text(name)?.into_owned());
    let condition = || {
        Some(
            record
                .object("requestContext")
                .or_else(|| record.object("context"))?
                .text("condition")?
                .into_owned(),
        )
    };
    let frames = response
        .as_ref()
        .and_then(|response| json::array(response.get("stackTrace").or(response.get("trace"))?));
    let trace = frames.map(|frames| {
        frames
            .into_iter()
            .map(|frame| json::text(frame).trim_end().to_owned() + "\n")
            .collect()
    });
    Some((
        Fault {
            kind: field("errorType"),
            message: Some(field("errorMessage").or_else(condition)?),
        },
        trace,
    ))
}
