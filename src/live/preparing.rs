//! Does a span's heavy work on the thread that read it, while it is still in that core's cache. Requests do this side
//! by side, and the one writer gets bytes in place of a tree of values.

use std::sync::Arc;

use formats::rules::Pseudonyms;
use trace::{Prepared, SpanUpdate};

use super::{Live, Rules, admit::Gate};
use crate::store::packed_payload;

pub struct Preparer {
    rules: Arc<Rules>,
    pseudonyms: Arc<Pseudonyms>,
}

impl Live {
    pub fn preparer(&self) -> Preparer {
        Preparer { rules: self.rules(), pseudonyms: self.pseudonyms.read().clone() }
    }
}

impl Preparer {
    /// An update that is left unprepared is admitted or refused when it is queued.
    pub fn prepare(&self, update: &mut SpanUpdate) {
        let gate = Gate { redactor: &self.rules.redactor, pseudonyms: &self.pseudonyms };
        if update.can_be_merged_alone() && gate.admits(update) {
            let (span, marks, payload) =
                update.merge_alone(&|model, usage, at| self.rules.prices.cost(model, usage, at));
            let payload = packed_payload(&span, marks, &payload);
            update.prepared = Some(Box::new(Prepared { span, marks, payload }));
        }
    }
}
