//! One message: its layers, its evidence and its tries.

use std::{sync::Arc, time::Duration};

use futures::future::OptionFuture;
use model::{
    Actor, Address, Attempt, Detail, ErrorKind, Evidence, Level, Place, Result, short_name,
};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::View;
use crate::{
    Engine,
    logs::{Source, describe},
    payload::{Masks, decode, stated_fault},
};

const MOST_ATTEMPTS: usize = 12;

fn logging_hint(source: &Source) -> String {
    let runtime = source
        .function
        .as_ref()
        .and_then(|function| function.runtime.as_deref())
        .unwrap_or_default();
    let hints = [
        (
            "python",
            r#"print("processing message", record["messageId"])"#,
        ),
        (
            "nodejs",
            r#"console.log("processing message", record.messageId);"#,
        ),
        (
            "java",
            r#"logger.log("processing message " + message.getMessageId());"#,
        ),
        (
            "dotnet",
            r#"context.Logger.LogInformation($"processing message {message.MessageId}");"#,
        ),
        (
            "ruby",
            r#"puts "processing message #{record['messageId']}""#,
        ),
    ];
    hints
        .iter()
        .find(|(name, _)| runtime.starts_with(name))
        .map_or(
            r#"log("processing message " + message.MessageId)"#,
            |(_, hint)| hint,
        )
        .into()
}

impl View {
    /// Blocks. The attempt with its lines, which the join does not keep.
    fn with_lines(&self, attempt: &Attempt, secrets: &[String]) -> Result<Attempt> {
        let mut invocation = (*attempt.invocation).clone();
        if let Some(source) = self
            .explanation
            .sources
            .iter()
            .find(|source| source.name() == &*attempt.consumer && source.function.is_some())
        {
            let span = (
                invocation.started_at.timestamp_millis() - 15_000,
                invocation.ended_at.timestamp_millis() + 1,
            );
            self.engine.replay_logs(
                &self.cleared.account,
                source,
                &[span],
                Some(&attempt.invocation.log_stream),
                |found| {
                    if found.request_id == invocation.request_id {
                        invocation.lines = found.lines;
                    }
                },
            )?;
        }
        self.engine.mask_invocation(&mut invocation, secrets);
        let error = attempt
            .error
            .as_ref()
            .map(|error| Masks::without(&self.engine.masks.with_remnants(secrets), error).into());
        Ok(Attempt {
            invocation: Arc::new(invocation),
            error,
            ..attempt.clone()
        })
    }

    /// Blocks.
    /// An invocation's lines may hold other queues' payloads, so they show only where `may_read` that consumer.
    fn detail(&self, at: usize, may_read: impl Fn(&str) -> bool) -> Result<Detail> {
        let (engine, original) = (&self.engine, self.load(at)?);
        let (secrets, message) = (
            engine.masks.secrets(&original),
            engine.masks.message(original),
        );
        let (decoded, finding) = (decode(&message.body), self.explanation.findings[at]);
        let all = self
            .explanation
            .attempts
            .get(&(at as u32))
            .map_or(&[][..], Vec::as_slice);
        let attempts: Vec<Attempt> = all[all.len().saturating_sub(MOST_ATTEMPTS)..]
            .iter()
            .filter(|attempt| may_read(&attempt.consumer))
            .map(|attempt| self.with_lines(attempt, &secrets))
            .collect::<Result<_>>()?;
        let cause = &self.explanation.causes[finding.cause as usize];
        let decisive = attempts
            .iter()
            .filter(|attempt| attempt.error.is_some())
            .max_by_key(|attempt| !attempt.bystander);
        let (error, trace) = match (stated_fault(&message, &decoded), decisive) {
            (Some((fault, trace)), _) => (Some(describe(&fault)), trace),
            (None, Some(attempt)) => {
                let error = attempt.error.as_deref().unwrap_or_default();
                let gist = error
                    .rsplit(": ")
                    .next()
                    .and_then(|gist| gist.lines().next())
                    .unwrap_or_default();
                let line = attempt
                    .invocation
                    .lines
                    .iter()
                    .rev()
                    .find(|line| line.level == Level::Error && line.text.contains(gist));
                (
                    Some(error.into()),
                    line.map(|line| line.text.clone())
                        .filter(|text| text.contains('\n')),
                )
            }
            _ => (
                (finding.evidence != Evidence::None).then(|| cause.title.clone()),
                None,
            ),
        };
        let (account, queue) = (self.cleared.account.name(), &self.cleared.queue.name);
        let rules = engine.config.rules(account, queue).chain(
            engine
                .config
                .rules(account, message.source.as_deref().map_or(queue, short_name)),
        );
        let logs_link = rules
            .filter_map(|rule| rule.logs_link.clone())
            .next()
            .map(|template| {
                let (from, to) = (
                    message.sent_at - chrono::Duration::hours(1),
                    message.sent_at + chrono::Duration::hours(6),
                );
                let values = [
                    ("{id}", message.id.clone()),
                    ("{from}", from.to_rfc3339()),
                    ("{to}", to.to_rfc3339()),
                    ("{from_ms}", from.timestamp_millis().to_string()),
                    ("{to_ms}", to.timestamp_millis().to_string()),
                ];
                values.iter().fold(template, |link, (name, value)| {
                    link.replace(
                        name,
                        &utf8_percent_encode(value, NON_ALPHANUMERIC).to_string(),
                    )
                })
            });
        Ok(Detail {
            layers: decoded.layers_of(&message),
            payload: decoded.payload.to_string(),
            undecoded: decoded.undecoded.clone(),
            evidence: finding.evidence,
            cause: Some(cause.id.clone()),
            bystander: finding.bystander,
            logging_hint: self
                .explanation
                .sources
                .first()
                .filter(|_| finding.evidence > Evidence::Logged)
                .map(logging_hint),
            history: Vec::new(),
            removal: None,
            message: message.clone(),
            error,
            trace,
            attempts,
            logs_link,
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
        let missing = || {
            ErrorKind::NotFound.error(
                format!("The message {id} is not here."),
                "It may have been redriven, deleted or have expired. Look in the archive.",
            )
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
        let (snapshot, actor) = (view.cleared.account.snapshot(), actor.clone());
        let may_read = move |view: &View, consumer: &str| {
            view.engine
                .authorize_consumer(&actor, model::Role::Reader, &snapshot, consumer)
                .is_ok()
        };
        Ok(Detail {
            history,
            removal,
            ..crate::blocking(move || view.detail(at, |consumer| may_read(&view, consumer))).await?
        })
    }
}
