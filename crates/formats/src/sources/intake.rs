//! Reading within bounded memory. A reader asks for room before it parses a span or a record, and what it has read
//! is handed on a part at a time.

use std::mem::take;

use trace::SpanUpdate;

use super::Reading;
use crate::weight::{HEAVIEST, weight_of};

const PART_WEIGHT: usize = 128 << 20;

pub const TOO_HEAVY: &str =
    "it would take more than 512 MiB of memory to read, as very many small JSON values do; send less at once";

/// Where a large reading goes.
pub trait Intake: Send + Sync {
    fn store(&mut self, part: Reading);

    /// Whether reading may go on, and hold this many bytes in all.
    fn reserve(&mut self, weight: usize) -> bool;

    /// Is offered an update that its reader will not look at again.
    fn prepare(&mut self, update: &mut SpanUpdate);
}

pub struct Outlet {
    intake: Box<dyn Intake>,
    /// Of what has been read since the last part.
    part_weight: usize,
    /// Of what the reader holds until its end.
    kept_weight: usize,
    has_stored: bool,
    /// Of all that has been read, and of the whole file where that is known.
    read_weight: usize,
    file_weight: Option<usize>,
}

impl std::fmt::Debug for Outlet {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Outlet").finish_non_exhaustive()
    }
}

impl Reading {
    pub fn into_intake(intake: impl Intake + 'static) -> Self {
        let outlet = Outlet {
            intake: Box::new(intake),
            part_weight: 0,
            kept_weight: 0,
            has_stored: false,
            read_weight: 0,
            file_weight: None,
        };
        Self { outlet: Some(outlet), ..Self::default() }
    }

    pub(super) fn push_finished(&mut self, mut update: SpanUpdate) {
        if let Some(outlet) = &mut self.outlet {
            outlet.intake.prepare(&mut update);
        }
        self.updates.push(update);
    }

    pub(super) fn expect_file(&mut self, bytes: &[u8]) {
        if let Some(outlet) = &mut self.outlet {
            outlet.file_weight = Some(weight_of(bytes));
        }
    }

    pub(super) fn has_read_nothing(&self) -> bool {
        self.updates.is_empty() && self.records.is_empty() && !self.outlet.as_ref().is_some_and(|it| it.has_stored)
    }

    pub(super) fn has_room_for(&mut self, text: &[u8]) -> bool {
        self.outlet.is_none() || self.has_room(weight_of(text))
    }

    pub(super) fn has_room(&mut self, weight: usize) -> bool {
        if weight > HEAVIEST {
            self.skip(TOO_HEAVY.into());
            return false;
        }
        let Some(outlet) = &mut self.outlet else { return true };
        if outlet.part_weight + weight > PART_WEIGHT {
            if !self.updates.is_empty() || !self.records.is_empty() {
                outlet.has_stored = true;
                outlet.intake.store(Self {
                    updates: take(&mut self.updates),
                    derived: take(&mut self.derived),
                    scores: take(&mut self.scores),
                    records: take(&mut self.records),
                    share_read: outlet
                        .file_weight
                        .map(|whole| (outlet.read_weight as f64 / whole as f64).clamp(0.001, 1.0)),
                    ..Self::default()
                });
            }
            outlet.part_weight = 0;
        }
        outlet.part_weight += weight;
        outlet.read_weight += weight;
        outlet.intake.reserve(outlet.kept_weight + outlet.part_weight)
    }

    /// For what no part takes away.
    pub(super) fn has_room_to_keep(&mut self, text: &[u8]) -> bool {
        let Some(outlet) = &mut self.outlet else { return true };
        let kept_weight = outlet.kept_weight + weight_of(text);
        if kept_weight > HEAVIEST {
            self.skip(TOO_HEAVY.into());
            return false;
        }
        outlet.kept_weight = kept_weight;
        outlet.intake.reserve(kept_weight + outlet.part_weight)
    }
}
