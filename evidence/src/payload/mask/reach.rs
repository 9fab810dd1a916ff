//! What masks hide in any message, for judging a query before it meets one.

use super::Masks;
use crate::payload::path::{Path, Step};

fn key(step: &Step) -> Option<&str> {
    match step {
        Step::Key(key) | Step::Anywhere(key) => Some(key),
        Step::Index(_) | Step::Any => None,
    }
}

/// Whether `path` can lead to what `mask` names, or into it.
fn reaches(path: &[Step], mask: &[Step]) -> bool {
    let Some((masked, rest_of_mask)) = mask.split_first() else {
        return true;
    };
    let Some((step, rest_of_path)) = path.split_first() else {
        return false;
    };
    let is_same = match (step, masked) {
        (Step::Anywhere(_), _) | (_, Step::Anywhere(_)) => key(step) == key(masked),
        (Step::Any, _) | (_, Step::Any) => true,
        _ => step == masked,
    };
    // Skipping on one side only keeps the work small, however many `..` a query has.
    (is_same && reaches(rest_of_path, rest_of_mask))
        || match (step, masked) {
            (_, Step::Anywhere(_)) => reaches(rest_of_path, mask),
            (Step::Anywhere(_), _) => !rest_of_mask.is_empty() && reaches(path, rest_of_mask),
            _ => false,
        }
}

impl Masks {
    pub(crate) fn hides_path(&self, path: &Path) -> bool {
        self.paths.iter().any(|mask| reaches(&path.0, &mask.0))
    }

    pub(crate) fn hides_parent_of(&self, path: &Path) -> bool {
        let parent = &path.0[..path.0.len().saturating_sub(1)];
        self.paths.iter().any(|mask| reaches(parent, &mask.0))
    }

    /// Whether a pattern hides some of this text.
    pub(crate) fn hides_text(&self, text: &str) -> bool {
        let mut found = self.patterns.iter().flat_map(|it| it.find_iter(text));
        found.any(|found| !found.is_empty())
    }
}
