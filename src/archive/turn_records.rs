//! A turn as the records of an export. The first has all its spans. Where their payloads are too heavy for one line,
//! later records bring the rest.

use std::collections::BTreeMap;

use formats::{
    sources::archive::Record,
    weight::{weight_of, weight_of_value},
};
use futures::Stream;
use serde_json::Value;
use trace::{SpanUpdate, Status};

use crate::{
    live::Live,
    memory::metered,
    store::{StoreError, StoredTurn},
};

const LINE_WEIGHT: usize = 32 << 20;
const SPANS_AT_ONCE: usize = 12;

/// Takes the large parts out of a span, as an update of their own.
pub fn take_bulk(span: &mut SpanUpdate) -> SpanUpdate {
    SpanUpdate {
        input: span.input.take(),
        output: span.output.take(),
        attributes: span.attributes.take(),
        images: span.images.take(),
        thought: span.thought.take(),
        task: span.task.take(),
        error: span.error.take(),
        ..SpanUpdate::new(&span.turn_id, &span.id)
    }
}

fn weight_of_bulk(span: &SpanUpdate) -> usize {
    let values = span.input.iter().chain(&span.output).chain(span.attributes.iter().flat_map(|fields| fields.values()));
    let images = span.images.iter().flatten().map(|image| &image.data);
    let texts = [&span.thought, &span.task, &span.error].into_iter().flatten().chain(images);
    values.map(weight_of_value).chain(texts.map(|text| weight_of(text.as_bytes()))).sum()
}

/// An export that has begun cannot be answered with "try again", so it waits for memory however long that takes.
pub async fn patiently<T, Read: Future<Output = Result<T, StoreError>>>(
    read: impl Fn() -> Read,
) -> Result<T, StoreError> {
    loop {
        match metered(read()).await {
            Err(StoreError::NoRoom(_)) => {}
            outcome => return outcome,
        }
    }
}

async fn spans_at(live: &Live, stored: &StoredTurn, positions: &[usize]) -> Result<Vec<SpanUpdate>, StoreError> {
    Ok(patiently(|| live.spans_at(stored, positions)).await?.into_iter().map(Into::into).collect())
}

/// What a later line holds.
#[derive(Default)]
struct Rest {
    positions: Vec<usize>,
    journal: BTreeMap<String, Value>,
}

/// Shares a turn's contents out among lines.
#[derive(Default)]
struct Lines {
    weight: usize,
    later: Vec<Rest>,
}

impl Lines {
    /// `None` while there is room on the first.
    fn line_for(&mut self, weight: usize) -> Option<&mut Rest> {
        if self.weight > 0 && self.weight + weight > LINE_WEIGHT {
            self.later.push(Rest::default());
            self.weight = 0;
        }
        self.weight += weight;
        self.later.last_mut()
    }
}

/// A call that waits, and the journal of a run that can go on, must be whole as soon as the turn is there.
async fn first_record(live: &Live, stored: &StoredTurn) -> Result<(Record, Vec<Rest>), StoreError> {
    let state = &stored.state;
    let mut positions = Vec::from_iter(0..state.span_count());
    positions.sort_by_key(|&at| state.stored(at).0.order());
    let mut lines = Lines::default();
    let mut spans = Vec::new();
    for some in positions.chunks(SPANS_AT_ONCE) {
        for (mut span, &at) in spans_at(live, stored, some).await?.into_iter().zip(some) {
            if span.status != Some(Status::Paused)
                && let Some(rest) = lines.line_for(weight_of_bulk(&span))
            {
                take_bulk(&mut span);
                rest.positions.push(at);
            }
            spans.push(span);
        }
    }
    let turn = live.whole_turn(stored).await?;
    if let Some(proxied) = spans.iter_mut().find(|span| span.proxied == Some(true)) {
        proxied.same_turn_as = live.other_ids(&turn.id).await?;
    }
    let mut journal = BTreeMap::new();
    let mut rows = if turn.origin.is_own() { live.journal(&turn.id, None).await? } else { Vec::new() };
    rows.sort_by(|one, other| one.step.cmp(&other.step));
    for row in rows {
        let rest = if state.has_paused() { None } else { lines.line_for(weight_of_value(&row.body)) };
        rest.map_or(&mut journal, |rest| &mut rest.journal).insert(row.step, row.body);
    }
    Ok((Record::of_turn(turn, spans, journal), lines.later))
}

/// None if the turn has been deleted meanwhile.
pub fn records<'a>(live: &'a Live, id: &'a str) -> impl Stream<Item = Result<Record, StoreError>> + 'a {
    async_stream::try_stream! {
        let Some(stored) = live.stored_turn(id).await? else { return };
        let (mut record, later) = first_record(live, &stored).await?;
        let count = later.len();
        for (done, Rest { positions, journal }) in later.into_iter().enumerate() {
            record.lines_left = Some(count - done);
            yield record;
            let spans = spans_at(live, &stored, &positions).await?.iter_mut().map(take_bulk).collect();
            record = Record::rest_of_turn(id.into(), spans, journal);
        }
        yield record;
    }
}
