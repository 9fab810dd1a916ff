//! Reads the chosen messages for a preview: where each goes, and what could lose or bounce it there.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use itertools::Itertools;
use model::{
    Evidence, Kind, Message, Preview, Queue, Request, Result, Route, Selection, Snapshot, Trigger,
    words::messages,
};

use super::{
    filter,
    request::invalid,
    route::{Invocation, NO_SOURCE, Router, drop_failure_report, is_function},
};
use crate::{
    access::Cleared,
    clock,
    payload::{Editor, Masks},
    search::Query,
    triage::View,
};

const MOST_CAUTIONS: usize = 10;

/// By ARN, since a queue of the same name in another account is another queue.
fn triggers_on<'a>(snapshot: &'a Snapshot, arn: &'a str) -> impl Iterator<Item = &'a Trigger> {
    snapshot
        .triggers
        .iter()
        .filter(move |trigger| trigger.queue_arn == arn)
}

/// The message as it would be sent, or why it cannot be. What goes to a queue may be read by Nixie again.
pub(super) fn edited(
    editor: &Editor,
    masks: &Masks,
    message: &Message,
    to_queue: bool,
) -> Result<Message, String> {
    let edited = editor
        .apply(message)
        .map_err(|why| format!("It cannot be edited: {why}."))?;
    if to_queue && !masks.lifted(message, &edited).is_empty() {
        return Err("It cannot be edited: that would uncover a masked value which it also quotes elsewhere.".into());
    }
    Ok(edited)
}

/// Why a queue would refuse a message.
pub(crate) fn misfit(message: &Message, queue: &Queue, group: Option<&String>) -> Option<String> {
    if message.size() > queue.max_message_bytes {
        Some(format!(
            "It is larger than the {} that {} takes.",
            model::words::bytes(queue.max_message_bytes as u64),
            queue.name
        ))
    } else if queue.is_fifo() && message.group.is_none() && group.is_none() {
        Some(format!(
            "It has no message group, and {} is a FIFO queue. Give a group id.",
            queue.name
        ))
    } else {
        None
    }
}

/// Warnings about a destination, whatever is sent to it.
pub(super) fn about_destination(
    request: &Request,
    from: &Queue,
    to: &Queue,
    snapshot: &Snapshot,
) -> Vec<String> {
    let (name, mut warnings) = (&to.name, Vec::new());
    if from.is_fifo() && !to.is_fifo() {
        warnings.push(format!(
            "{name} is a standard queue, so these FIFO messages lose their order there."
        ));
    } else if !from.is_fifo() && to.is_fifo() {
        warnings.push(format!("{name} is a FIFO queue and {} is not, so these messages arrive in no particular order, and each needs a group.", from.name));
    }
    for trigger in triggers_on(snapshot, &to.arn).filter(|_| request.kind != Kind::Restore) {
        if !trigger.is_enabled() {
            warnings.push(format!(
                "The trigger from {name} to {} is disabled, so messages will wait there, and can expire.",
                trigger.function()
            ));
        }
    }
    warnings
}

/// For a job that has not read all its messages.
pub(super) fn about_unread(from: &Queue, to: &Queue, snapshot: &Snapshot) -> Vec<String> {
    let filtered = triggers_on(snapshot, &to.arn)
        .any(|trigger| trigger.hidden_filters || !trigger.filters.is_empty());
    let filter = filtered.then(|| {
        format!(
            "The trigger on {} has a filter, and Lambda deletes messages that do not pass it.",
            to.name
        )
    });
    let size = (to.max_message_bytes < from.max_message_bytes).then(|| {
        format!(
            "{} has a smaller size limit, so any larger messages will stay.",
            to.name
        )
    });
    filter.into_iter().chain(size).collect()
}

/// Warnings about how the functions among these routes are invoked.
pub(super) async fn about_functions(cleared: &Cleared, routes: &[Route]) -> Vec<String> {
    let mut warnings = Vec::new();
    let targets = routes.iter().map(|route| route.target.clone());
    let functions = targets
        .filter(|arn| is_function(arn))
        .unique()
        .collect_vec();
    for arn in functions {
        let invocation = Invocation::of(&cleared.account, &arn).await;
        let invocation = invocation.unwrap_or_else(|error| Invocation::Unknown(error.into()));
        warnings.extend(invocation.warning(&arn));
    }
    warnings
}

/// What a preview says of one message. What would be lost comes before what would only stay.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Caution {
    FilteredOut { queue: String },
    MaybeFilteredOut { queue: String },
    Unedited,
    Unrouted(String),
    Uneditable(String),
    Refused(String),
}

impl std::fmt::Display for Caution {
    /// Follows a count of messages.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::FilteredOut { queue } => write!(
                f,
                "would not pass the filter on {queue}'s trigger, and Lambda would delete them unprocessed."
            ),
            Self::MaybeFilteredOut { queue } => write!(
                f,
                "may not pass the filter on {queue}'s trigger, which Nixie cannot evaluate. Lambda deletes those that do not."
            ),
            Self::Unedited => {
                f.write_str("would be sent as they are, since the edit changes nothing in them.")
            }
            Self::Unrouted(why) | Self::Uneditable(why) | Self::Refused(why) => {
                write!(f, "will not be sent. For each: {why}")
            }
        }
    }
}

/// What would become of one message.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Outcome {
    Sent {
        target: String,
        how: &'static str,
        cautions: Vec<Caution>,
    },
    Stays(Caution),
}

/// Does to a message all that the job would, short of sending it.
struct Rehearsal {
    view: View,
    router: Router,
    editor: Editor,
    group: Option<String>,
    queues: HashMap<String, Result<Queue>>,
    snapshot: Arc<Snapshot>,
}

impl Rehearsal {
    /// Blocks.
    fn tally(&self, rows: &[usize]) -> Result<BTreeMap<Outcome, u64>> {
        let outcome = |_, message| Some(self.send(message).unwrap_or_else(Outcome::Stays));
        let mut tally = BTreeMap::new();
        for some in rows.chunks(16_384) {
            for outcome in self.view.visit(some, outcome)? {
                *tally.entry(outcome).or_default() += 1;
            }
        }
        Ok(tally)
    }

    fn send(&self, mut message: Message) -> Result<Outcome, Caution> {
        let way = self
            .router
            .way(&message)
            .map_err(|why| self.unrouted(&message, why))?;
        let mut cautions = Vec::new();
        if !self.editor.is_empty() {
            let to_queue = !is_function(&way.target);
            let edited = edited(&self.editor, &self.view.engine.masks, &message, to_queue)
                .map_err(Caution::Uneditable)?;
            if edited == message {
                cautions.push(Caution::Unedited);
            }
            message = edited;
        }
        if way.drops_failure_report {
            drop_failure_report(&mut message);
        }
        if let Some(queue) = self.queues.get(&way.target) {
            let queue = queue
                .as_ref()
                .map_err(|error| Caution::Refused(error.message.clone()))?;
            if let Some(why) = misfit(&message, queue, self.group.as_ref()) {
                return Err(Caution::Refused(why));
            }
        }
        cautions.extend(self.about_filters(&way.target, &message));
        Ok(Outcome::Sent {
            target: way.target,
            how: way.how,
            cautions,
        })
    }

    fn unrouted(&self, message: &Message, why: &str) -> Caution {
        match self.router.doubt_about(message) {
            Some(doubt) if why == NO_SOURCE => Caution::Unrouted(format!("{why} {}", doubt.reason)),
            _ => Caution::Unrouted(why.into()),
        }
    }

    /// The worst that any of the queue's triggers would do.
    fn about_filters(&self, arn: &str, message: &Message) -> Option<Caution> {
        let name = model::short_name(arn);
        let caution = |trigger| match filter::passes(trigger, message) {
            Some(true) => None,
            Some(false) => Some(Caution::FilteredOut { queue: name.into() }),
            None => Some(Caution::MaybeFilteredOut { queue: name.into() }),
        };
        triggers_on(&self.snapshot, arn).filter_map(caution).min()
    }
}

/// The ARNs that these messages could go to.
fn possible_targets(
    view: &View,
    chosen: &[usize],
    request: &Request,
    router: &Router,
) -> Vec<String> {
    let rows = || chosen.iter().map(|at| &view.rows()[*at]);
    let mut arns = router.expected_targets();
    if request.goes_home() {
        let stated = rows().filter_map(|row| row.source.as_deref());
        arns.extend(stated.unique().map(String::from));
    }
    let named = rows().filter_map(|row| row.named_source.as_deref());
    arns.extend(
        named
            .unique()
            .take(100)
            .filter_map(|name| router.named_source(name)),
    );
    arns
}

fn record_tally(preview: &mut Preview, tally: BTreeMap<Outcome, u64>) {
    let mut routes = BTreeMap::<_, u64>::new();
    let mut counted = BTreeMap::<Caution, u64>::new();
    for (outcome, count) in tally {
        let cautions = match outcome {
            Outcome::Sent {
                target,
                how,
                cautions,
            } => {
                *routes.entry((target, how)).or_default() += count;
                cautions
            }
            Outcome::Stays(caution) => {
                preview.unsent += count;
                if matches!(caution, Caution::Unrouted(_)) {
                    preview.unrouted += count;
                }
                vec![caution]
            }
        };
        for caution in cautions {
            *counted.entry(caution).or_default() += count;
        }
    }
    for ((target, how), count) in routes {
        // A drain sends more than the scan saw.
        let count = if preview.drains { 0 } else { count };
        preview.routes.push(Route {
            target,
            count,
            how: how.into(),
        });
    }
    for (caution, count) in counted.iter().take(MOST_CAUTIONS) {
        preview
            .warnings
            .push(format!("{} {caution}", messages(count)));
    }
    let others: u64 = counted.values().skip(MOST_CAUTIONS).sum();
    if others > 0 {
        preview
            .warnings
            .push(format!("{} have other problems.", messages(others)));
    }
}

/// Fills in a sending job's routes and warnings from its messages.
pub(super) async fn survey(
    preview: &mut Preview,
    view: &View,
    chosen: &[usize],
    request: &Request,
) -> Result<()> {
    let cleared = &view.cleared;
    let mut router = Router::new(&view.engine, cleared, request, preview).await?;
    if chosen.iter().any(|at| view.rows()[*at].source.is_none()) {
        router.prepare_for_sourceless(cleared).await;
    }
    let queues = destinations(cleared, possible_targets(view, chosen, request, &router)).await;
    let snapshot = cleared.account.snapshot();
    let rehearsal = Rehearsal {
        view: view.clone(),
        router,
        editor: Editor::new(&request.edits)?,
        group: request.group.clone(),
        queues: queues.clone(),
        snapshot: snapshot.clone(),
    };
    let rising = chosen.iter().copied().sorted().collect_vec();
    let tally = crate::blocking(move || rehearsal.tally(&rising)).await?;
    // A single edit that cannot be made is a mistake to correct, not a job to confirm.
    if let ([_], Some(Outcome::Stays(Caution::Uneditable(why)))) = (chosen, tally.keys().next()) {
        return Err(invalid(why, "Nothing was changed."));
    }
    record_tally(preview, tally);
    let targets = preview.routes.iter().map(|route| &route.target).unique();
    for to in targets.filter_map(|target| queues.get(target)?.as_ref().ok()) {
        preview
            .warnings
            .extend(about_destination(request, &cleared.queue, to, &snapshot));
        if preview.drains {
            preview
                .warnings
                .extend(about_unread(&cleared.queue, to, &snapshot));
        }
    }
    let about_functions = about_functions(cleared, &preview.routes).await;
    preview.warnings.extend(about_functions);
    if request.kind == Kind::Redrive {
        let (view, chosen) = (view.clone(), chosen.to_vec());
        preview
            .warnings
            .extend(crate::blocking(move || about_history(&view, &chosen)).await?);
    }
    Ok(())
}

/// The queues among these ARNs, as they are now.
pub(super) async fn destinations(
    cleared: &Cleared,
    arns: Vec<String>,
) -> HashMap<String, Result<Queue>> {
    let describe = |arn: String| async { (cleared.account.describe(&arn).await, arn) };
    let described = futures::future::join_all(
        arns.into_iter()
            .filter(|arn| !is_function(arn))
            .unique()
            .map(describe)
            .collect_vec(),
    )
    .await;
    described
        .into_iter()
        .map(|(queue, arn)| (arn, queue))
        .collect()
}

/// For messages that are chosen by why they failed.
pub(super) fn about_evidence(view: &View, chosen: &[usize], selection: &Selection) -> Vec<String> {
    let by_cause = matches!(selection, Selection::Where(text) if Query::parse(text, clock::now()).is_ok_and(|query| query.needs_causes()));
    let guessed = chosen
        .iter()
        .filter(|at| view.explanation.findings[**at].evidence == Evidence::Likely)
        .count();
    let unread = view
        .present()
        .filter(|at| !view.explanation.cause_of(*at).logs_read)
        .count();
    let mut warnings = Vec::new();
    if guessed > 0 {
        warnings.push(format!(
            "The cause of {} is a guess. Add -evidence:likely to the search to leave them out.",
            messages(guessed)
        ));
    }
    if by_cause && unread > 0 {
        warnings.push(format!(
            "The logs for {} were not read, so their causes are unknown.",
            messages(unread)
        ));
    }
    warnings
}

/// Blocks.
fn about_history(view: &View, chosen: &[usize]) -> Result<Vec<String>> {
    let count = |test: &dyn Fn(usize) -> bool| chosen.iter().filter(|at| test(**at)).count();
    let mut overtaken = 0;
    if view.cleared.queue.is_fifo() && (chosen.len() as u64) < view.standing.remaining {
        let (is_chosen, mut later_chosen): (HashSet<_>, _) =
            (chosen.iter().collect(), HashSet::new());
        for at in view
            .in_group_order(view.present().collect())?
            .into_iter()
            .rev()
        {
            let row = &view.rows()[at];
            if is_chosen.contains(&at) {
                later_chosen.insert(&row.lane);
            } else {
                overtaken += usize::from(later_chosen.contains(&row.lane));
            }
        }
    }
    let counts = [
        (
            count(&|at| view.standing.came_back[at]),
            "came back after an earlier redrive.",
        ),
        (
            count(&|at| view.explanation.findings[at].bystander),
            "only shared a batch with a failing message, and may have been processed already.",
        ),
        (
            count(&|at| view.standing.duplicate[at]),
            "repeat the body of an older one. Add -is:duplicate to the search to send one of each.",
        ),
        (
            overtaken,
            "earlier in the same groups will stay behind, and be overtaken.",
        ),
    ];
    let relevant = counts.into_iter().filter(|(count, _)| *count > 0);
    Ok(relevant
        .map(|(count, warning)| format!("{} {warning}", messages(count)))
        .collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_queue_in_another_account_has_none_of_its_namesakes_triggers() {
        let orders_in = |account| Queue {
            name: "orders".into(),
            arn: format!("arn:aws:sqs:eu-west-1:{account}:orders"),
            ..Queue::default()
        };
        let trigger = Trigger {
            queue_arn: orders_in(1).arn,
            state: "Disabled".into(),
            hidden_filters: true,
            ..Trigger::default()
        };
        let snapshot = Snapshot {
            triggers: vec![trigger].into(),
            ..Snapshot::default()
        };
        let from = Queue::default();
        for (to, expected) in [(orders_in(1), 1), (orders_in(2), 0)] {
            assert_eq!(
                about_destination(&Request::default(), &from, &to, &snapshot).len(),
                expected
            );
            assert_eq!(about_unread(&from, &to, &snapshot).len(), expected);
        }
    }
}
