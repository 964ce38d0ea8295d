//! Parses a body on another thread, and hands over what is read a part at a time. Reading waits while a part is
//! stored, so a large body never lies in memory parsed whole.

use std::sync::{Arc, OnceLock};

use axum::http::StatusCode;
use formats::sources::{Intake, Reading};
use tokio::{
    sync::{mpsc, oneshot},
    task::JoinHandle,
};
use trace::SpanUpdate;

use super::{
    body::Received,
    error::{ApiError, Result},
};
use crate::{
    live::Preparer,
    memory::{NoRoom, Share},
};

/// Room is taken in steps of this many bytes.
const STEP: usize = 64 << 10;

struct Handover {
    parts: mpsc::Sender<(Reading, oneshot::Sender<()>)>,
    preparer: Option<Preparer>,
    memory: Share,
    reserved: usize,
    no_room: Arc<OnceLock<NoRoom>>,
}

impl Intake for Handover {
    fn store(&mut self, part: Reading) {
        let (stored, when_stored) = oneshot::channel();
        if self.no_room.get().is_none() && self.parts.blocking_send((part, stored)).is_ok() {
            when_stored.blocking_recv().ok();
        }
    }

    fn reserve(&mut self, weight: usize) -> bool {
        if weight > self.reserved && self.no_room.get().is_none() {
            let more = (weight - self.reserved).max(STEP);
            match self.memory.add(more) {
                Ok(()) => self.reserved += more,
                Err(no_room) => drop(self.no_room.set(no_room)),
            }
        }
        self.no_room.get().is_none() && !self.parts.is_closed()
    }

    fn prepare(&mut self, update: &mut SpanUpdate) {
        if let Some(preparer) = &self.preparer {
            preparer.prepare(update);
        }
    }
}

pub struct InParts<T> {
    parts: mpsc::Receiver<(Reading, oneshot::Sender<()>)>,
    /// Dropping it lets the reader go on.
    storing: Option<oneshot::Sender<()>>,
    reader: JoinHandle<T>,
    no_room: Arc<OnceLock<NoRoom>>,
}

impl<T: Send + 'static> InParts<T> {
    pub fn read(
        received: Received,
        preparer: Option<Preparer>,
        read: impl FnOnce(Reading, &[u8]) -> T + Send + 'static,
    ) -> Self {
        let (sender, parts) = mpsc::channel(1);
        let no_room = Arc::<OnceLock<NoRoom>>::default();
        let handover =
            Handover { parts: sender, preparer, memory: Share::current(), reserved: 0, no_room: no_room.clone() };
        let reader = tokio::task::spawn_blocking(move || read(Reading::into_intake(handover), received.bytes()));
        Self { parts, storing: None, reader, no_room }
    }

    /// Call again once the part is stored.
    pub async fn next(&mut self) -> Result<Step<T>> {
        self.storing = None;
        tokio::select! {
            Some((part, stored)) = self.parts.recv() => {
                self.storing = Some(stored);
                Ok(Step::Part(Box::new(part)))
            }
            outcome = &mut self.reader => {
                let bug = |_| ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, "reading this hit a bug in agent-steps; see its log");
                self.no_room.get().map_or_else(|| outcome.map(Step::End).map_err(bug), |&no_room| Err(no_room.into()))
            }
        }
    }
}

pub enum Step<T> {
    Part(Box<Reading>),
    /// What the reader returned, which holds the last part.
    End(T),
}
