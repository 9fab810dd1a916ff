//! What a preview says of a request before any of its messages is read.

use model::{Kind, Panel, Place, Preview, Request, Result, Selection, words};

use super::route::is_unsupported;
use crate::{Engine, access::Cleared};

impl Engine {
    pub(super) async fn caution(
        &self,
        cleared: &Cleared,
        request: &Request,
        preview: &mut Preview,
    ) -> Result<()> {
        let Preview {
            notes, warnings, ..
        } = preview;
        notes.extend(self.note(request));
        let (fifo, queued) = (cleared.queue.is_fifo(), cleared.queue.depth.total());
        if request.from == Place::Queue
            && matches!(request.kind, Kind::Redrive | Kind::Delete | Kind::MoveTask)
        {
            match self.in_custody(&cleared.key).await? {
                0 => {}
                kept if fifo && request.kind != Kind::Delete => warnings.push(format!(
                    "These may overtake the {} in custody. To keep each group in order, redrive from custody first.",
                    words::messages(kept)
                )),
                kept => notes.push(format!("This leaves out the {} in custody.", words::messages(kept))),
            }
        }
        if fifo
            && matches!(request.kind, Kind::Take | Kind::PutBack)
            && request.selection != Some(Selection::All)
        {
            warnings.push("This can split a group between custody and the queue, and a redrive of either part may then reorder it.".into());
        }
        if fifo && queued > 0 && request.kind == Kind::Redrive && request.from == Place::Custody {
            warnings.push(format!(
                "These go ahead of the {} in the queue, even of any that came earlier in the same groups.",
                words::messages(queued)
            ));
        }
        if fifo && queued > 0 && matches!(request.kind, Kind::Restore | Kind::PutBack) {
            let remedy = match request.kind {
                Kind::PutBack => "take the rest into custody first, and then put them all back",
                _ => "take the rest into custody first, and put it back after this",
            };
            warnings.push(format!(
                "These go behind the {} in the queue, which can reorder a group. To keep its order, {remedy}.",
                words::messages(queued)
            ));
        }
        if request.from != Place::Queue
            && matches!(request.kind, Kind::Redrive | Kind::PutBack | Kind::Restore)
        {
            warnings.extend(self.backup_warning(&cleared.key, request.from).await?);
        }
        if request.kind == Kind::Erase {
            let only = if request.from == Place::Custody {
                " Custody may have their only copies."
            } else {
                ""
            };
            warnings.push(format!(
                "Erasing removes these payloads from Nixie's store for good.{only} It cannot be undone."
            ));
        }
        let unread = cleared
            .account
            .snapshot()
            .problems
            .get(&Panel::Triggers)
            .cloned();
        if let Some(error) =
            unread.filter(|error| request.kind.feeds_consumer() && !is_unsupported(error))
        {
            warnings.push(format!(
                "{} So Nixie cannot tell whether a trigger is off, or has a filter that would discard these.",
                error.message
            ));
        }
        Ok(())
    }

    fn note(&self, request: &Request) -> Option<String> {
        let kept = words::span(self.config.keep_archive.as_secs() as i64);
        let note = match request.kind {
            Kind::Redrive => format!("Redriven messages get new ids. The originals stay in the archive for {kept}."),
            Kind::Delete => format!("Deleted messages stay in the archive for {kept}, and can be restored."),
            Kind::Restore | Kind::PutBack => "They get new ids and a new time sent. Nixie remembers where each came from.".into(),
            Kind::Take => "This empties the DLQ of them, which silences CloudWatch alarms on it. In custody they never expire, and can be searched, redriven in order or put back.".into(),
            Kind::Copy => "The originals stay where they are. The copies get new ids.".into(),
            Kind::MoveTask if request.goes_home() => "It fails at a message that states no source, such as one that was restored or put back.".into(),
            _ => return None,
        };
        Some(note)
    }
}
