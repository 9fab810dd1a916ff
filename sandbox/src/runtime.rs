//! How each Lambda runtime words its log lines.

use serde_json::json;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Runtime {
    #[default]
    Node,
    /// Node with the JSON log format.
    NodeJson,
    Python,
    Java,
    Go,
    DotNet,
}

pub(crate) fn timestamp(at: i64) -> String {
    let time = chrono::DateTime::from_timestamp_millis(at).unwrap_or_default();
    time.to_rfc3339_opts(chrono::SecondsFormat::Millis, true)
}

/// A line of a handler's own JSON logger.
pub(crate) fn structured_line(at: i64, id: &str, level: &str, message: &str) -> serde_json::Value {
    json!({"level": level, "message": message, "timestamp": timestamp(at), "service": "invoicing", "function_request_id": id})
}

pub(crate) fn wrapped_error(kind: &str, message: &str) -> serde_json::Value {
    let error = |kind: &str, message: &str, function: &str| json!({"name": kind, "message": message, "stack": format!("{kind}: {message}\n    at {function} (/var/task/invoice.js:31:9)")});
    let mut outer = error("InvoiceError", "could not issue the invoice", "issue");
    outer["cause"] = error(kind, message, "submit");
    outer
}

pub(crate) struct Report {
    pub duration: f64,
    pub init: Option<f64>,
    pub memory: u32,
    pub used: u32,
    /// The status and error type, when the platform itself saw a failure.
    pub failure: Option<(&'static str, Option<&'static str>)>,
}

impl Runtime {
    pub(crate) fn identifier(self) -> &'static str {
        match self {
            Self::Node | Self::NodeJson => "nodejs22.x",
            Self::Python => "python3.13",
            Self::Java => "java21",
            Self::Go => "provided.al2023",
            Self::DotNet => "dotnet8",
        }
    }

    pub(crate) fn start(self, at: i64, id: &str) -> String {
        match self {
            Self::NodeJson => {
                json!({"time": timestamp(at), "type": "platform.start", "record": {"requestId": id, "version": "$LATEST"}}).to_string()
            }
            _ => format!("START RequestId: {id} Version: $LATEST\n"),
        }
    }

    pub(crate) fn line(self, at: i64, id: &str, level: &str, text: &str) -> String {
        let time = timestamp(at);
        match self {
            Self::Node => format!("{time}\t{id}\t{level}\t{text}\n"),
            Self::NodeJson => {
                json!({"timestamp": time, "level": level, "requestId": id, "message": text})
                    .to_string()
            }
            Self::Python => format!("[{level}]\t{time}\t{id}\t{text}\n"),
            Self::Java => format!("{time} {level} Handler - {text}\n"),
            Self::Go => format!(
                "{} {level} {text}\n",
                time[..19].replace('-', "/").replace('T', " ")
            ),
            Self::DotNet => format!(
                "{time}\t{id}\t{}\t{text}\n",
                if level == "ERROR" { "fail" } else { "info" }
            ),
        }
    }

    pub(crate) fn unhandled(self, at: i64, id: &str, kind: &str, message: &str) -> String {
        let time = timestamp(at);
        let stack = [
            format!("{kind}: {message}"),
            "    at handleRecord (/var/task/records.js:41:11)".into(),
            "    at Runtime.handler (/var/task/index.js:12:9)".into(),
        ];
        match self {
            Self::Node => {
                let error = json!({"errorType": kind, "errorMessage": message, "stack": stack});
                format!("{time}\t{id}\tERROR\tInvoke Error \t{error}\n")
            }
            Self::NodeJson => {
                let error =
                    json!({"errorType": kind, "errorMessage": message, "stackTrace": stack});
                json!({"timestamp": time, "level": "ERROR", "requestId": id, "message": error})
                    .to_string()
            }
            Self::Python => format!(
                "[ERROR] {kind}: {message}\rTraceback (most recent call last):\r\u{a0}\u{a0}File \"/var/task/app.py\", \
                 line 19, in handler\r\u{a0}\u{a0}\u{a0}\u{a0}handle_record(record)\n"
            ),
            Self::Java => {
                format!(
                    "{message}: {kind}\n{kind}: {message}\n\tat example.Handler.handleRequest(Handler.java:34)\n"
                )
            }
            Self::Go => {
                let error = json!({"errorMessage": message, "errorType": kind});
                format!(
                    "{} {error}\n",
                    time[..19].replace('-', "/").replace('T', " ")
                )
            }
            Self::DotNet => {
                format!(
                    "{time}\t{id}\tfail\t{kind}: {message}\n   at Example.Function.Handle(SQSEvent input)\n"
                )
            }
        }
    }

    pub(crate) fn end(self, at: i64, id: &str, report: &Report) -> Vec<String> {
        let Report {
            duration,
            init,
            memory,
            used,
            failure,
        } = *report;
        if self == Self::NodeJson {
            let mut metrics = json!({"durationMs": duration, "billedDurationMs": duration.ceil(), "memorySizeMB": memory, "maxMemoryUsedMB": used});
            if let Some(init) = init {
                metrics["initDurationMs"] = json!(init);
            }
            let (status, kind) = failure.unwrap_or(("success", None));
            let record =
                json!({"requestId": id, "metrics": metrics, "status": status, "errorType": kind});
            return vec![
                json!({"time": timestamp(at), "type": "platform.report", "record": record})
                    .to_string(),
            ];
        }
        let mut line = format!(
            "REPORT RequestId: {id}\tDuration: {duration:.2} ms\tBilled Duration: {} ms\tMemory Size: {memory} MB\t\
             Max Memory Used: {used} MB\t",
            duration.ceil()
        );
        line.extend(init.map(|init| format!("Init Duration: {init:.2} ms\t")));
        line.extend(failure.map(|(status, _)| format!("Status: {status}\t")));
        line.extend(
            failure
                .and_then(|(_, kind)| kind)
                .map(|kind| format!("Error Type: {kind}")),
        );
        vec![format!("END RequestId: {id}\n"), line + "\n"]
    }
}
