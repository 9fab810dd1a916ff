//! Sends one batch, retrying what may pass, and keeping track of every try that got no answer.

use std::sync::Arc;

use model::{Error, ErrorKind, Message, Result};

use super::lanes::{Target, Work};
use crate::{
    aws::{Aws, EntryResult, Outgoing, Refusal},
    jobs::route::{Invocation, event},
    sweep::retry_pauses,
};

/// The id that a queue, or Lambda's own queue, gave it, or why it did not go. None once a function has processed it.
pub(super) type Delivery = Result<Option<String>, String>;

async fn call(
    aws: &Aws,
    target: &Target,
    batch: &[Outgoing],
) -> Result<Vec<EntryResult<Option<String>>>> {
    let Some(queue) = &target.queue else {
        return Ok(vec![invoke(aws, target, &batch[0].message).await?]);
    };
    let results = target.pace.call(aws.send_batch(queue, batch)).await?;
    Ok(results.into_iter().map(|result| result.map(Some)).collect())
}

async fn invoke(
    aws: &Aws,
    target: &Target,
    message: &Message,
) -> Result<EntryResult<Option<String>>> {
    let event = event(message);
    // A queue's trigger invokes synchronously, so its results never went to a destination.
    if target.invocation == Invocation::Asynchronous && message.source.is_none() {
        let request_id = target
            .pace
            .call(aws.invoke_later(&target.arn, &event))
            .await?;
        return Ok(Ok(Some(request_id)));
    }
    let result = target.pace.call(aws.invoke(&target.arn, &event)).await?;
    Ok(result.map(|()| None).map_err(|reason| Refusal {
        reason,
        passing: false,
        unsure: false,
    }))
}

/// One result for each message, and the error that stopped the batch, if one did. Sets `unsure` on any message that
/// may have gone twice, or that may have gone although it is reported as failed.
pub(super) async fn deliver(
    aws: &Aws,
    target: &Arc<Target>,
    batch: &mut [Work],
) -> (Vec<Delivery>, Option<Error>) {
    let mut results: Vec<Delivery> = vec![Err(String::new()); batch.len()];
    let (mut open, mut pauses, mut singly): (Vec<usize>, _, _) =
        ((0..batch.len()).collect(), retry_pauses(), false);
    // Each unanswered invoke may be a whole run of the function.
    let mut unanswered_left = if target.queue.is_some() {
        usize::MAX
    } else {
        2
    };
    loop {
        let (mut again, mut failure) = (Vec::new(), None);
        for chunk in open.chunks(if singly { 1 } else { 10 }) {
            let outgoing: Vec<Outgoing> =
                chunk.iter().map(|at| batch[*at].outgoing.clone()).collect();
            match call(aws, target, &outgoing).await {
                Ok(answers) => {
                    for (at, answer) in chunk.iter().zip(answers) {
                        batch[*at].unsure |= answer.as_ref().is_err_and(|no| no.unsure);
                        again.extend(answer.as_ref().is_err_and(|no| no.passing).then_some(*at));
                        results[*at] = answer.map_err(|no| no.reason);
                    }
                }
                Err(error) => {
                    for at in chunk {
                        batch[*at].unsure |= error.kind == ErrorKind::Unanswered;
                        results[*at] = Err(error.message.clone());
                    }
                    match error.kind {
                        // One bad entry can sink a whole batch. Alone, it sinks only itself.
                        ErrorKind::Refused if chunk.len() > 1 => singly = true,
                        ErrorKind::Refused => continue,
                        kind if kind.passes() => {
                            unanswered_left -= usize::from(kind == ErrorKind::Unanswered);
                            failure = Some(error);
                        }
                        _ => return (results, Some(error)),
                    }
                    again.extend(chunk);
                }
            }
        }
        match pauses
            .next()
            .filter(|_| !again.is_empty() && unanswered_left > 0)
        {
            Some(pause) => tokio::time::sleep(pause).await,
            None => return (results, failure),
        }
        open = again;
    }
}
