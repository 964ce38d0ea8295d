//! A turn as the records of an export. The first has all its spans. Where their payloads are too heavy for one line,
//! later records bring the rest.

use formats::{
    sources::archive::Record,
    weight::{weight_of, weight_of_value},
};
use futures::Stream;
use trace::SpanUpdate;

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
        ..SpanUpdate::new(&span.turn_id, &span.id)
    }
}

fn weight_of_bulk(span: &SpanUpdate) -> usize {
    let values = span.input.iter().chain(&span.output).chain(span.attributes.iter().flat_map(|fields| fields.values()));
    let images = span.images.iter().flatten().map(|image| weight_of(image.data.as_bytes()));
    values.map(weight_of_value).chain(images).sum()
}

async fn spans_at(live: &Live, stored: &StoredTurn, positions: &[usize]) -> Result<Vec<SpanUpdate>, StoreError> {
    Ok(metered(live.spans_at(stored, positions)).await?.into_iter().map(Into::into).collect())
}

/// With the positions of the spans whose bulk it leaves out.
async fn first_record(live: &Live, stored: &StoredTurn) -> Result<(Record, Vec<usize>), StoreError> {
    let state = &stored.state;
    let mut positions = Vec::from_iter(0..state.span_count());
    positions.sort_by_key(|&at| state.stored(at).0.order());
    let (mut spans, mut left_out, mut weight) = (Vec::new(), Vec::new(), 0);
    for some in positions.chunks(SPANS_AT_ONCE) {
        for (mut span, &at) in spans_at(live, stored, some).await?.into_iter().zip(some) {
            weight += weight_of_bulk(&span);
            if weight > LINE_WEIGHT && span.ending().is_some() && !spans.is_empty() {
                take_bulk(&mut span);
                left_out.push(at);
            }
            spans.push(span);
        }
    }
    let turn = live.whole_turn(stored).await?;
    if let Some(proxied) = spans.iter_mut().find(|span| span.proxied == Some(true)) {
        proxied.same_turn_as = live.other_ids(&turn.id).await?;
    }
    let rows = if turn.origin.is_own() { live.journal(&turn.id, None).await? } else { Vec::new() };
    Ok((Record::of_turn(turn, spans, rows.into_iter().map(|row| (row.step, row.body)).collect()), left_out))
}

/// None if the turn has been deleted meanwhile.
pub fn records<'a>(live: &'a Live, id: &'a str) -> impl Stream<Item = Result<Record, StoreError>> + 'a {
    async_stream::try_stream! {
        let Some(stored) = live.stored_turn(id).await? else { return };
        let (first, left_out) = first_record(live, &stored).await?;
        yield first;
        let (mut rest, mut weight) = (Vec::new(), 0);
        for some in left_out.chunks(SPANS_AT_ONCE) {
            for mut span in spans_at(live, &stored, some).await? {
                let more = weight_of_bulk(&span);
                if weight + more > LINE_WEIGHT && !rest.is_empty() {
                    yield Record::rest_of_turn(id.into(), std::mem::take(&mut rest));
                    weight = 0;
                }
                weight += more;
                rest.push(take_bulk(&mut span));
            }
        }
        if !rest.is_empty() {
            yield Record::rest_of_turn(id.into(), rest);
        }
    }
}
