//! Ties a consumer's cached logs to messages.

use evidence::{
    Span,
    tries::{Clues, Consumer, Log, Stories, Subject},
};
use model::Result;

use super::Source;
use crate::{Engine, account::Account};

/// The messages to look for.
pub(crate) struct Sought<'a> {
    pub clues: &'a Clues,
    /// In the order of the clues.
    pub subjects: &'a [Option<Subject>],
    pub consumer: Consumer,
}

impl Engine {
    /// Blocks. One pass over the logs serves every message.
    pub(crate) fn stories(
        &self,
        account: &Account,
        source: &Source,
        spans: &[Span],
        sought: Sought,
    ) -> Result<Stories> {
        let mut log = Log::new(sought.clues);
        self.replay_logs(account, source, spans, None, |stretch| log.add(stretch))?;
        Ok(log.into_stories(sought.subjects, sought.consumer))
    }
}
