//! What a job's edits would do, as a preview shows it.

use model::{Actor, Diff, Job, Result, Role, words};

use crate::{
    Engine,
    payload::{Editor, Masks, decode, format},
};

impl Engine {
    /// What a job's edits do to its first few messages.
    pub async fn diffs(&self, actor: &Actor, job: &Job) -> Result<Vec<Diff>> {
        let editor = Editor::new(&job.request.edits)?;
        let cleared = self
            .clear_at(actor, Role::Reader, &job.address(), job.request.from)
            .await?;
        let Some(view) = (if editor.is_empty() {
            None
        } else {
            self.view(&cleared, job.request.from).await?
        }) else {
            return Ok(Vec::new());
        };
        let items = self.job_items(actor, job.id, false, 0, 3).await?;
        crate::blocking(move || {
            let laid_out = |message| {
                let message: model::Message = view.engine.masks.message(message);
                let attributes = message
                    .attributes
                    .iter()
                    .map(|(name, a)| format!("attr.{name} ({}) = {}\n", a.data_type, a.value()));
                format(&decode(&message.body).payload) + "\n" + &attributes.collect::<String>()
            };
            let diff = |at: usize| {
                let before = view.load(at)?;
                let Ok(after) = editor.apply(&before) else {
                    return Ok(None);
                };
                let (id, lifted) = (before.id.clone(), view.engine.masks.lifted(&before, &after));
                let [before, after] =
                    [before, after].map(|message| Masks::without(&lifted, &laid_out(message)));
                let diff = similar::TextDiff::configure()
                    .timeout(std::time::Duration::from_millis(200))
                    .diff_lines(&before, &after);
                let changes = diff
                    .grouped_ops(3)
                    .concat()
                    .iter()
                    .flat_map(|op| diff.iter_changes(op))
                    .take(200)
                    .map(|change| {
                        (
                            change.tag().to_string().chars().next().unwrap_or(' '),
                            words::clip(change.value().trim_end(), 400),
                        )
                    })
                    .collect();
                Ok(Some(Diff { id, lines: changes }))
            };
            items
                .iter()
                .filter_map(|item| view.find(&item.id))
                .map(diff)
                .filter_map(Result::transpose)
                .collect()
        })
        .await
    }
}
