//! One message: its layers, its evidence and its tries.

use std::{sync::Arc, time::Duration};

use evidence::{
    Span,
    payload::{Headers, Masks, decode},
    tries::{Clue, Clues},
};
use futures::future::OptionFuture;
use model::{
    Actor, Address, Attempt, Detail, ErrorKind, Evidence, Level, LogLine, Message, Place, Result,
    short_name,
};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::View;
use crate::{Engine, logs::Source};

const MOST_ATTEMPTS: usize = 12;
const MOST_WORKER_LINES: usize = 30;
/// Enough to take in an environment's start before an invocation, and a line that comes after its report.
const MARGIN_MS: i64 = 15_000;

/// One record with the id and the error ties the two however many records run at once.
fn logging_hint(source: &Source) -> String {
    let runtime = source
        .function
        .as_ref()
        .and_then(|function| function.runtime.as_deref());
    let hints = [
        (
            "python",
            r#"logger.exception("message %s failed", record["messageId"])"#,
        ),
        (
            "nodejs",
            r#"console.error("message failed", record.messageId, error);"#,
        ),
        (
            "java",
            r#"log.error("message {} failed", message.getMessageId(), error);"#,
        ),
        (
            "dotnet",
            r#"logger.LogError(error, "message {Id} failed", message.MessageId);"#,
        ),
        (
            "ruby",
            r#"logger.error("message #{record['messageId']} failed: #{error.full_message}")"#,
        ),
    ];
    let hint = hints
        .iter()
        .find(|(name, _)| runtime.unwrap_or_default().starts_with(name));
    hint.map_or(
        r#"log.error("message failed", messageId, error)"#,
        |(_, hint)| hint,
    )
    .into()
}

/// Whether a log line holds this error, whatever stands between its type and its message there.
fn holds_error(line: &LogLine, error: &str) -> bool {
    let first_line = error.lines().next().unwrap_or_default();
    line.level >= Level::Warn
        && line
            .text
            .contains(first_line.rsplit(": ").next().unwrap_or_default())
}

/// A worker's stream has every message's lines. A try's run from the one that names it to its error.
fn own_lines(mut lines: Vec<LogLine>, attempt: &Attempt, clues: &Clues) -> Vec<LogLine> {
    lines.retain(|line| {
        (attempt.invocation.started_at..=attempt.invocation.ended_at).contains(&line.at)
    });
    let named = lines.iter().position(|line| clues.point_into(&line.text));
    let errors = lines.iter().enumerate().filter(|(_, line)| {
        attempt
            .error
            .as_ref()
            .is_some_and(|error| holds_error(line, error))
    });
    let nearest = errors
        .map(|(at, _)| at)
        .min_by_key(|at| (*at < named.unwrap_or(0), at.abs_diff(named.unwrap_or(0))));
    let (Some(one), Some(other)) = (named.or(nearest), nearest.or(named)) else {
        return lines.into_iter().take(MOST_WORKER_LINES).collect();
    };
    let mut own: Vec<LogLine> = lines.drain(one.min(other)..=one.max(other)).collect();
    own.drain(1..own.len().saturating_sub(MOST_WORKER_LINES).max(1));
    own
}

impl View {
    /// Blocks. The attempt with its lines, which an explanation does not keep.
    fn with_lines(&self, attempt: &Attempt, clues: &Clues, secrets: &[String]) -> Result<Attempt> {
        let mut invocation = (*attempt.invocation).clone();
        let source = self
            .explanation
            .sources
            .iter()
            .find(|source| source.name() == &*attempt.consumer);
        if let Some(source) = source {
            let span = Span::new(
                invocation.started_at.timestamp_millis() - MARGIN_MS,
                invocation.ended_at.timestamp_millis() + MARGIN_MS,
            );
            let stream = Some(&*attempt.invocation.log_stream);
            self.engine
                .replay_logs(&self.cleared.account, source, &[span], stream, |found| {
                    if found.invocation.request_id == attempt.invocation.request_id {
                        invocation.lines.extend(found.into_invocation().lines);
                    }
                })?;
            if source.function.is_none() {
                invocation.lines = own_lines(invocation.lines, attempt, clues);
            }
        }
        let masks = &self.engine.masks;
        self.engine.mask_invocation(&mut invocation, secrets);
        let hide = |error: &Arc<str>| {
            Masks::without(&masks.with_remnants(secrets), &masks.text(error)).into()
        };
        Ok(Attempt {
            invocation: Arc::new(invocation),
            error: attempt.error.as_ref().map(hide),
            ..attempt.clone()
        })
    }

    /// Blocks.
    fn attempts(&self, actor: &Actor, at: usize, original: &Message) -> Result<Vec<Attempt>> {
        let all = self
            .explanation
            .attempts
            .get(&(at as u32))
            .map_or(&[][..], Vec::as_slice);
        let secrets = self.secrets(at, original);
        let clues = Clues::new(vec![Clue::all_of(original, self.offloaded(at).as_deref())]);
        let latest = all[all.len().saturating_sub(MOST_ATTEMPTS)..].iter();
        let readable = latest.filter(|attempt| self.may_read_logs(actor, &attempt.consumer));
        readable
            .map(|attempt| self.with_lines(attempt, &clues, &secrets))
            .collect()
    }

    fn logs_link(&self, message: &Message) -> Option<String> {
        let account = self.cleared.account.name();
        let queue = &self.cleared.queue.name;
        let source = message.source.as_deref().map_or(&**queue, short_name);
        let mut rules = self
            .engine
            .config
            .rules(account, queue)
            .chain(self.engine.config.rules(account, source));
        let template = rules.find_map(|rule| rule.logs_link.clone())?;
        let from = message.sent_at - chrono::Duration::hours(1);
        let to = message.sent_at + chrono::Duration::hours(6);
        let values = [
            ("{id}", message.id.clone()),
            ("{from}", from.to_rfc3339()),
            ("{to}", to.to_rfc3339()),
            ("{from_ms}", from.timestamp_millis().to_string()),
            ("{to_ms}", to.timestamp_millis().to_string()),
        ];
        let fill = |link: String, (name, value): &(&str, String)| {
            link.replace(
                name,
                &utf8_percent_encode(value, NON_ALPHANUMERIC).to_string(),
            )
        };
        Some(values.iter().fold(template, fill))
    }

    /// Blocks.
    fn detail(&self, actor: &Actor, at: usize) -> Result<Detail> {
        let masks = &self.engine.masks;
        let original = self.load(at)?;
        let attempts = self.attempts(actor, at, &original)?;
        let message = masks.message(original);
        let decoded = decode(&message.body);
        let offloaded = self.offloaded(at).map(|payload| masks.payload(payload));
        let inside = offloaded.as_deref().map(decode);
        let innermost = inside.as_ref().unwrap_or(&decoded);

        let finding = self.explanation.findings[at];
        let cause = self.explanation.cause_of(at);
        let error = self.explanation.cases[at]
            .diagnosis
            .as_ref()
            .map(|diagnosis| diagnosis.text.clone());
        let logged_trace = || {
            let mut lines = attempts
                .iter()
                .flat_map(|attempt| &attempt.invocation.lines)
                .rev();
            let line =
                lines.find(|line| error.as_ref().is_some_and(|error| holds_error(line, error)))?;
            line.text.contains('\n').then(|| line.text.clone())
        };
        let stated = Headers::of(&message, &decoded).stated_error();
        let trace = match stated {
            Some(stated) => stated.trace.or(stated
                .fault
                .message
                .filter(|message| message.contains('\n'))),
            None => logged_trace(),
        };
        let not_fetched = self
            .reading
            .offloading_problem
            .as_ref()
            .filter(|_| decoded.pointer().is_some() && inside.is_none());
        let unexplained = if error.is_none() { &[at][..] } else { &[] };
        Ok(Detail {
            layers: decoded
                .layers_of(&message)
                .into_iter()
                .chain(inside.iter().flat_map(|it| it.layers.clone()))
                .collect(),
            payload: innermost.payload.to_string(),
            undecoded: innermost
                .undecoded
                .clone()
                .or(not_fetched.map(ToString::to_string)),
            evidence: finding.evidence,
            cause: Some(cause.id.to_string()),
            logs_read: cause.logs_read,
            meanwhile: self
                .explanation
                .meanwhile(unexplained, |consumer| self.may_read_logs(actor, consumer)),
            bystander: finding.bystander,
            logging_hint: self
                .explanation
                .sources
                .first()
                .filter(|_| finding.evidence > Evidence::Logged && cause.logs_read)
                .map(logging_hint),
            history: Vec::new(),
            removal: None,
            logs_link: self.logs_link(&message),
            message: message.clone(),
            error,
            trace,
            attempts,
        })
    }
}

impl Engine {
    pub async fn message(
        &self,
        actor: &Actor,
        queue: &Address,
        place: Place,
        id: &str,
        patience: Duration,
    ) -> Result<Detail> {
        let view = self
            .scanned_view(actor, queue, place)
            .await?
            .explained(patience)
            .await;
        let missing = || match view.doubt_about_scan() {
            Some(doubt) => ErrorKind::NotFound.error(
                format!("The message {id} is not in the scan, but may be in the queue."),
                doubt.to_string(),
            ),
            None => ErrorKind::NotFound.error(
                format!("The message {id} is not here."),
                "It may have been redriven, deleted or have expired. Look in the archive.",
            ),
        };
        let at = view.find(id).ok_or_else(missing)?;
        let is_resent = view.standing.came_back[at] || view.rows()[at].source.is_none();
        let history = if is_resent {
            self.lineage(&view.cleared.key, &view.rows()[at].id).await?
        } else {
            Vec::new()
        };
        let removal = OptionFuture::from(
            view.rows()[at]
                .keeper
                .map(|keeper| self.removal(&view.cleared.key, place, keeper)),
        )
        .await
        .transpose()?;
        let actor = actor.clone();
        Ok(Detail {
            history,
            removal,
            ..crate::blocking(move || view.detail(&actor, at)).await?
        })
    }
}
