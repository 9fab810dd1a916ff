//! Reads the chosen messages for a preview: where each goes, and what could lose or bounce it there.

use std::collections::{BTreeMap, HashMap, HashSet};

use itertools::Itertools;
use model::{
    Evidence, Kind, Links, Message, Preview, Queue, Request, Result, Route, Selection,
    words::messages,
};

use super::{
    filter,
    route::{Router, is_function},
};
use crate::{
    access::Cleared,
    clock,
    payload::{Editor, Masks},
    search::Query,
    triage::View,
};

const NOT_SENT: &str = "will not be sent.";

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
    links: &Links,
) -> Vec<String> {
    let (name, mut warnings) = (&to.name, Vec::new());
    if from.is_fifo() && !to.is_fifo() {
        warnings.push(format!(
            "{name} is a standard queue, so these FIFO messages lose their order there."
        ));
    } else if !from.is_fifo() && to.is_fifo() {
        warnings.push(format!("{name} is a FIFO queue and {} is not, so these messages arrive in no particular order, and each needs a group.", from.name));
    }
    for trigger in links
        .triggers
        .iter()
        .filter(|_| request.kind != Kind::Restore)
    {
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
pub(super) fn about_unread(from: &Queue, to: &Queue, links: &Links) -> Vec<String> {
    let filtered = links
        .triggers
        .iter()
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

/// Fills in a sending job's routes and warnings from its messages.
pub(super) async fn survey(
    preview: &mut Preview,
    view: &View,
    chosen: &[usize],
    request: &Request,
) -> Result<()> {
    let (cleared, rising) = (&view.cleared, chosen.iter().copied().sorted().collect_vec());
    let mut router = Router::new(&view.engine, cleared, request, preview).await?;
    if chosen.iter().any(|at| view.rows()[*at].source.is_none()) {
        router.prepare_for_sourceless(cleared).await;
    }
    let stated = chosen
        .iter()
        .filter_map(|at| view.rows()[*at].source.as_deref())
        .filter(|_| request.goes_home());
    let named = chosen
        .iter()
        .filter_map(|at| view.rows()[*at].named_source.as_deref())
        .unique()
        .take(100);
    let named = named
        .filter_map(|name| router.named_source(name))
        .collect_vec();
    let arns = stated
        .unique()
        .map(String::from)
        .chain(named)
        .chain(router.expected_targets());
    let targets = destinations(cleared, arns.collect()).await;
    let (editor, reading, group, snapshot) = (
        Editor::new(&request.edits)?,
        view.clone(),
        request.group.clone(),
        cleared.account.snapshot(),
    );
    let (known, engine) = (targets.clone(), view.engine.clone());
    let judge = move |message: Message| {
        let way = router.way(&message).map_err(|why| (why.to_owned(), true))?;
        let message = if editor.is_empty() {
            message
        } else {
            edited(&editor, &engine.masks, &message, !is_function(&way.target))
                .map_err(|why| (why, false))?
        };
        let queue = known
            .get(&way.target)
            .map(|queue| {
                queue
                    .as_ref()
                    .map_err(|error| (error.message.clone(), false))
            })
            .transpose()?;
        queue
            .and_then(|queue| misfit(&message, queue, group.as_ref()))
            .map_or(Ok(()), |why| Err((why, false)))?;
        let links = snapshot.links(model::short_name(&way.target));
        let passes = links
            .triggers
            .iter()
            .filter(|_| queue.is_some())
            .map(|trigger| filter::passes(trigger, &message))
            .min()
            .unwrap_or(Some(true));
        Ok::<_, (String, bool)>((way.target, way.how, passes))
    };
    let (mut routes, mut cautions) = (BTreeMap::<_, u64>::new(), BTreeMap::<String, u64>::new());
    let tally = crate::blocking(move || {
        let mut tally = BTreeMap::<_, u64>::new();
        for some in rising.chunks(16_384) {
            reading
                .visit(some, |_, message| Some(judge(message)))?
                .into_iter()
                .for_each(|judged| *tally.entry(judged).or_default() += 1);
        }
        Result::<_>::Ok(tally)
    });
    for (judged, count) in tally.await? {
        let caution = match judged {
            Ok((target, how, passes)) => {
                let name = model::short_name(&target).to_owned();
                *routes.entry((target, how)).or_default() += count;
                match passes {
                    Some(true) => continue,
                    Some(false) => format!(
                        "would not pass the filter on {name}'s trigger, and Lambda would delete them unprocessed."
                    ),
                    None => format!(
                        "may not pass the filter on {name}'s trigger, which Nixie cannot evaluate. Lambda deletes those that do not."
                    ),
                }
            }
            Err((why, unrouted)) => {
                preview.unsent += count;
                preview.unrouted += if unrouted { count } else { 0 };
                format!("{NOT_SENT} For each: {why}")
            }
        };
        *cautions.entry(caution).or_default() += count;
    }
    // A drain sends more than the scan saw.
    let route = |((target, how), count): ((String, &str), u64)| Route {
        target,
        count: if preview.drains { 0 } else { count },
        how: how.into(),
    };
    preview.routes = routes.into_iter().map(route).collect();
    // What would be lost comes before what would only stay.
    let mut cautions = cautions
        .into_iter()
        .sorted_by_key(|(caution, _)| caution.starts_with(NOT_SENT));
    preview.warnings.extend(
        cautions
            .by_ref()
            .take(10)
            .map(|(caution, count)| format!("{} {caution}", messages(count))),
    );
    let others: u64 = cautions.map(|(_, count)| count).sum();
    preview
        .warnings
        .extend((others > 0).then(|| format!("{} have other problems.", messages(others))));
    for to in preview
        .routes
        .iter()
        .map(|route| &route.target)
        .unique()
        .filter_map(|target| targets.get(target)?.as_ref().ok())
    {
        let links = cleared.account.snapshot().links(&to.name);
        preview
            .warnings
            .extend(about_destination(request, &cleared.queue, to, &links));
        if preview.drains {
            preview
                .warnings
                .extend(about_unread(&cleared.queue, to, &links));
        }
    }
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
