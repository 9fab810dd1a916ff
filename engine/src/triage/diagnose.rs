//! Masks the errors that the logs gave, and makes causes of them.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use evidence::{
    causes::{Catalogue, Payload, Signature, released},
    errors::Thrown,
    payload::{Masks, decode},
    tries::{LoggedError, Stray},
};
use itertools::Itertools;
use model::{Evidence, Message, Result};
use parking_lot::Mutex;

use super::{
    View,
    explain::Inquiry,
    explanation::{Case, Diagnosis, Explanation, Strays},
    notes::Memories,
};

/// A message's error, before the masks are applied.
#[derive(Clone)]
pub(super) struct Found {
    pub root: Arc<Thrown>,
    pub released: Arc<released::Seen>,
    pub evidence: Evidence,
    pub bystander: bool,
}

impl Found {
    pub fn logged(error: Arc<LoggedError>, evidence: Evidence, bystander: bool) -> Self {
        Self {
            root: error.root.clone(),
            released: error.released.clone(),
            evidence,
            bystander,
        }
    }

    pub fn new(root: Thrown, evidence: Evidence, bystander: bool) -> Self {
        Self {
            released: Arc::new(released::Seen::stated(root.fault())),
            root: Arc::new(root),
            evidence,
            bystander,
        }
    }
}

fn masked(masks: &Masks, error: &Thrown, secrets: &[String]) -> Thrown {
    let hide = |text: &str| masks.quoting(secrets, text).into_owned();
    Thrown {
        message: hide(&error.message),
        code: error.code.as_deref().map(hide),
        ..error.clone()
    }
}

/// It is not known whose these are, and so what masked values they quote. With masks on, only their wording shows.
fn titled(masks: &Masks, consumer: String, strays: Vec<Stray>) -> Strays {
    let mut catalogue = Catalogue::default();
    let mut signatures = HashMap::new();
    let mut signature_of = |stray: &Stray| {
        *signatures
            .entry(Arc::as_ptr(&stray.error))
            .or_insert_with(|| {
                let signature = Signature::of(&masked(masks, &stray.error.root, &[]), None);
                catalogue.add(
                    if masks.is_empty() {
                        signature
                    } else {
                        signature.only_wording()
                    },
                    stray.at,
                )
            })
    };
    let times = strays
        .iter()
        .map(|stray| (stray.at, signature_of(stray)))
        .collect_vec();
    let causes = catalogue.causes(|_| None);
    let members = (0..)
        .zip(&causes)
        .flat_map(|(at, cause)| cause.members.iter().map(move |id| (*id, at)));
    let positions: HashMap<_, u32> = members.collect();
    Strays {
        consumer,
        times: times
            .into_iter()
            .map(|(at, signature)| (at, positions[&signature]))
            .collect(),
        titles: causes.into_iter().map(|cause| cause.title).collect(),
    }
}

impl View {
    /// The values that masks hide in a message, and in the payload that it points to.
    pub(super) fn secrets(&self, at: usize, message: &Message) -> Vec<String> {
        let masks = &self.engine.masks;
        let mut secrets = masks.secrets(message);
        secrets.extend(self.offloaded(at).into_iter().flat_map(|body| {
            masks.secrets(&Message {
                body,
                ..Message::default()
            })
        }));
        secrets
    }

    /// Blocks. An error may quote a masked value bare, and one error may be a whole batch's. So each loses the masked
    /// values of every message that has it.
    fn quoted_secrets(
        &self,
        found: &[Option<Found>],
        rows: &[usize],
    ) -> Result<HashMap<Arc<Thrown>, Vec<String>>> {
        let masks = &self.engine.masks;
        if masks.is_empty() {
            return Ok(HashMap::new());
        }
        let quoted = self.visit(rows, |at, message| {
            let root = &found[at].as_ref()?.root;
            Some((
                root.clone(),
                Masks::repeated(
                    masks.with_remnants(&self.secrets(at, &message)),
                    &root.message,
                ),
            ))
        })?;
        let by_error = quoted.into_iter().into_group_map().into_iter();
        Ok(by_error
            .map(|(root, secrets)| (root, secrets.concat().into_iter().unique().collect()))
            .collect())
    }

    /// Blocks.
    pub(super) fn diagnose(&self, inquiry: Inquiry, remembered: &Memories) -> Result<Explanation> {
        let masks = &self.engine.masks;
        let rows = inquiry
            .found
            .iter()
            .positions(Option::is_some)
            .collect_vec();
        let secrets = self.quoted_secrets(&inquiry.found, &rows)?;
        let catalogue = Mutex::new(self.reading.stated.clone());
        let distinct = Mutex::new(HashSet::<Arc<Diagnosis>>::new());
        let diagnoses = self.visit(&rows, |at, message| {
            let found = inquiry.found[at].as_ref()?;
            let root = masked(
                masks,
                &found.root,
                secrets.get(&found.root).map_or(&[], Vec::as_slice),
            );
            let body = self.offloaded(at).unwrap_or(message.body);
            let mut signature = Signature::of(&root, Some(&Payload::new(&decode(&body).payload)));
            // A guess may be another message's error, whose masked values are not known.
            let may_quote_others = !masks.is_empty() && found.evidence == Evidence::Likely;
            let mut diagnosis = Diagnosis::of(root);
            if may_quote_others {
                signature = signature.without_names();
                diagnosis.text = signature.clone().only_wording().to_string();
            }
            let diagnosis = Arc::new(Diagnosis {
                signature: catalogue.lock().add(signature, self.rows()[at].sent_at),
                evidence: found.evidence,
                bystander: found.bystander,
                released: (*found.released).clone(),
                ..diagnosis
            });
            let mut distinct = distinct.lock();
            distinct.insert(diagnosis.clone());
            Some((at, distinct.get(&diagnosis)?.clone()))
        })?;

        let case = |at: usize| Case {
            diagnosis: self.rows()[at].stated.clone(),
            logs: inquiry.logs[at],
            window: inquiry.windows[at],
        };
        let mut cases = (0..self.rows().len()).map(case).collect_vec();
        for (at, diagnosis) in diagnoses {
            cases[at].diagnosis = Some(diagnosis);
        }
        let first_met = |id| remembered.get(&id).map(|known| known.first_met_at);
        let mut explanation =
            Explanation::new(self.rows(), cases, &catalogue.into_inner(), first_met);
        explanation.strays = inquiry
            .strays
            .into_iter()
            .map(|(consumer, strays)| titled(masks, consumer, strays))
            .collect();
        explanation.attempts = inquiry.attempts;
        explanation.sources = inquiry.sources;
        explanation.gaps = inquiry.gaps;
        Ok(explanation)
    }
}
