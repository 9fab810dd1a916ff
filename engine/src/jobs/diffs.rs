//! What a job's edits would do, as a preview shows it.

use std::time::Duration;

use model::{Actor, Diff, Job, Result, Role, words};
use similar::{ChangeTag, DiffTag, TextDiff};

use crate::{
    Engine,
    payload::{Editor, Masks, decode, format},
};

const PATIENCE: Duration = Duration::from_millis(200);
const MOST_LINES: usize = 2000;
/// How many unchanged characters to show on each side of a change within a line.
const CONTEXT: usize = 200;

fn changed_lines(before: &str, after: &str) -> Vec<(char, String)> {
    let diff = TextDiff::configure()
        .timeout(PATIENCE)
        .diff_lines(before, after);
    let mut lines = Vec::new();
    for op in diff.grouped_ops(3).concat() {
        let text_without = |tag| -> String {
            let changes = diff.iter_changes(&op).filter(|change| change.tag() != tag);
            changes.map(|change| change.value()).collect()
        };
        let old = text_without(ChangeTag::Insert);
        if op.tag() == DiffTag::Equal {
            lines.extend(
                old.lines()
                    .map(|line| (' ', words::clip(line, 2 * CONTEXT))),
            );
            continue;
        }
        let (old, new) = around_changes(&old, &text_without(ChangeTag::Delete));
        lines.extend(old.lines().map(|line| ('-', line.into())));
        lines.extend(new.lines().map(|line| ('+', line.into())));
    }
    if lines.len() > MOST_LINES {
        let rest = words::plural(lines.len() - MOST_LINES, "more line");
        lines.truncate(MOST_LINES);
        lines.push((' ', format!("… and {rest}, not shown")));
    }
    lines
}

/// Both texts, with long unchanged stretches shortened. What changes is never cut.
fn around_changes(old: &str, new: &str) -> (String, String) {
    let diff = TextDiff::configure().timeout(PATIENCE).diff_chars(old, new);
    let mut shown_old = String::new();
    let mut shown_new = String::new();
    for op in diff.ops() {
        if op.tag() == DiffTag::Equal {
            let same: String = diff.iter_changes(op).map(|change| change.value()).collect();
            let same: String = same.split_inclusive('\n').map(without_middle).collect();
            shown_old += &same;
            shown_new += &same;
            continue;
        }
        for change in diff.iter_changes(op) {
            match change.tag() {
                ChangeTag::Delete => shown_old += change.value(),
                _ => shown_new += change.value(),
            }
        }
    }
    (shown_old, shown_new)
}

fn without_middle(text: &str) -> String {
    let head_end = text.char_indices().nth(CONTEXT);
    let tail_start = text.char_indices().nth_back(CONTEXT);
    match head_end.zip(tail_start) {
        Some(((head_end, _), (tail_start, _))) if head_end < tail_start => {
            format!("{} … {}", &text[..head_end], &text[tail_start..])
        }
        _ => text.into(),
    }
}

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
                Ok(Some(Diff {
                    id,
                    lines: changed_lines(&before, &after),
                }))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_deep_in_a_long_line_is_shown() {
        let line = |word| format!("{0} {word} {0}\n", "żx".repeat(2000));
        let lines = changed_lines(&line("cat"), &line("dog"));
        let [('-', old), ('+', new)] = &lines[..] else {
            panic!("{lines:?}");
        };
        assert!(old.contains("żx cat żx") && new.contains("żx dog żx"));
        assert!(new.chars().count() < 1000);
    }

    #[test]
    fn lines_that_are_left_out_are_counted() {
        let lines = changed_lines("", &"new\n".repeat(MOST_LINES + 7));
        assert_eq!(lines[MOST_LINES].1, "… and 7 more lines, not shown");
    }
}
