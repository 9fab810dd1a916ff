//! What a reading keeps in memory of each message. Bodies stay on disk.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use evidence::{
    causes::{Catalogue, Payload, Signature, released},
    errors::root_of_stated,
    payload::{Headers, Masks, Pointer, shape},
    search::Content,
};
use model::{Evidence, Message};
use parking_lot::Mutex;

use super::{explanation::Diagnosis, hash};

pub(crate) struct Row {
    pub copy: i64,
    /// The job and item that keep it, in custody or the archive.
    pub keeper: Option<(i64, i64)>,
    pub id: Box<str>,
    pub sent_at: i64,
    pub first_received_at: Option<i64>,
    pub receives: u32,
    pub group: Option<Arc<str>>,
    pub source: Option<Arc<str>>,
    /// The queue that its own headers say it failed in.
    pub named_source: Option<Arc<str>>,
    pub shape: Arc<str>,
    /// The shape that it has with a framework's envelope still on.
    pub outer_shape: Arc<str>,
    pub task: Option<Arc<str>>,
    pub body_hash: u128,
    /// A hash of its true group, which masks may hide.
    pub lane: u64,
    pub stated: Option<Arc<Diagnosis>>,
    pub pointer: Option<Box<Pointer>>,
    /// Its body, as it is, holds all that a search could find.
    pub is_plain: bool,
    pub is_unreadable: bool,
}

/// Makes rows on several threads at once.
pub(super) struct Indexer<'a> {
    masks: &'a Masks,
    texts: Mutex<HashSet<Arc<str>>>,
    diagnoses: Mutex<HashMap<Diagnosis, Arc<Diagnosis>>>,
    stated: &'a Mutex<Catalogue>,
}

impl<'a> Indexer<'a> {
    /// The errors that messages carry go into `stated`.
    pub fn new(masks: &'a Masks, stated: &'a Mutex<Catalogue>) -> Self {
        Self {
            masks,
            texts: Mutex::default(),
            diagnoses: Mutex::default(),
            stated,
        }
    }

    fn intern(&self, text: &str) -> Arc<str> {
        let mut texts = self.texts.lock();
        texts.get(text).cloned().unwrap_or_else(|| {
            let text = Arc::<str>::from(text);
            texts.insert(text.clone());
            text
        })
    }

    fn stated(
        &self,
        message: &Message,
        headers: &Headers,
        content: &Content,
    ) -> Option<Arc<Diagnosis>> {
        let stated = headers.stated_error()?;
        let root = root_of_stated(&stated.fault, stated.trace.as_deref());
        let signature = Signature::of(&root, Some(&Payload::new(content.payload())));
        let was_in_reach = !content
            .decoded()
            .layers
            .iter()
            .any(|layer| layer.is_framework());
        let diagnosis = Diagnosis {
            signature: self
                .stated
                .lock()
                .add(signature, message.sent_at.timestamp_millis()),
            released: if was_in_reach {
                released::Seen::stated(stated.fault)
            } else {
                released::Seen::default()
            },
            evidence: Evidence::Stated,
            bystander: false,
            ..Diagnosis::of(root)
        };
        Some(
            self.diagnoses
                .lock()
                .entry(diagnosis)
                .or_insert_with_key(|it| Arc::new(it.clone()))
                .clone(),
        )
    }

    /// `offloaded` is the payload that the message points to in S3, if that has been fetched.
    pub fn row(
        &self,
        copy: i64,
        keeper: Option<(i64, i64)>,
        original: Message,
        offloaded: Option<String>,
    ) -> Row {
        let body_hash = hash(&original.body);
        let lane = original.group.as_deref().map_or(0, hash) as u64;
        let pointer = super::offloaded::pointer_in(&original).map(Box::new);
        let message = self.masks.message(original);
        let offloaded = offloaded.map(|payload| self.masks.payload(payload));
        let content = Content::of(&message, offloaded.as_deref());
        let decoded = content.decoded();
        let headers = Headers::of(&message, decoded);
        let own_shape = self.intern(&shape(content.payload()));
        let is_outermost = std::ptr::eq(decoded.as_published(), content.payload());
        Row {
            copy,
            keeper,
            id: message.id.as_str().into(),
            sent_at: message.sent_at.timestamp_millis(),
            first_received_at: message.first_received_at.map(|at| at.timestamp_millis()),
            receives: message.receives,
            group: message.group.as_deref().map(|group| self.intern(group)),
            source: message.source.as_deref().map(|arn| self.intern(arn)),
            named_source: headers.source().map(|name| self.intern(name)),
            outer_shape: if is_outermost {
                own_shape.clone()
            } else {
                self.intern(&shape(decoded.as_published()))
            },
            shape: own_shape,
            task: headers
                .task()
                .map(|task| self.intern(&model::words::clip(task, 200))),
            body_hash,
            lane,
            stated: self.stated(&message, &headers, &content),
            pointer,
            is_plain: content.is_plain(),
            is_unreadable: content.is_unreadable(),
        }
    }
}
