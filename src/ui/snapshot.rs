//! Loading whole turns a slice at a time, so that the page answers while a large one comes in.

use std::{sync::Arc, time::Duration};

use futures::lock::Mutex;
use leptos::prelude::*;
use trace::{Event, Snapshot, Span, TurnFilter};

use super::{api, clock, live_turn::LiveTurn};

/// About a hundred spans, which is more than a screen of cards.
const FIRST_SLICE_BYTES: usize = 40_000;
const SLICE_BYTES: usize = 200_000;
/// Long enough for the first cards to be drawn before the next slice competes with them.
const FIRST_PAUSE: Duration = Duration::from_millis(150);

/// The version of what a view has loaded. Its loads take turns at the lock, so each knows what the last one brought.
pub type Known = Arc<Mutex<String>>;

/// What was loaded.
pub struct Page {
    /// Newest first.
    pub turns: Vec<LiveTurn>,
    pub next_cursor: Option<String>,
}

/// Fills the turns that `entry` gives, and calls `on_pause` between slices. `None` means that
/// nothing has changed.
pub async fn load(
    filter: &TurnFilter,
    known: &mut String,
    entry: &dyn Fn(&str) -> LiveTurn,
    on_pause: &dyn Fn(),
) -> api::Result<Option<Page>> {
    let bytes = api::get_bytes(&Snapshot::link(filter, known)).await?;
    if bytes.is_empty() {
        return Ok(None);
    }
    let mut lines = bytes.split(|&byte| byte == b'\n');
    let Snapshot { version, turns, next_cursor } = parse(lines.next().unwrap_or_default())?;
    let mut page = Page { turns: Vec::new(), next_cursor };
    for (turn, forks) in turns {
        let live = entry(&turn.id);
        live.forks.set(forks);
        live.apply(Event::Turn(Arc::new(turn)));
        page.turns.push(live);
    }

    let (mut read, mut pause_at) = (0, FIRST_SLICE_BYTES);
    for line in lines {
        let span: Arc<Span> = parse(line)?;
        if let Some(live) = page.turns.iter().find(|live| *live.id == span.turn_id) {
            live.apply(Event::Span(span));
        }
        read += line.len();
        if read > pause_at {
            on_pause();
            clock::sleep(if pause_at == FIRST_SLICE_BYTES { FIRST_PAUSE } else { Duration::ZERO }).await;
            pause_at = read + SLICE_BYTES;
        }
    }
    *known = version;
    Ok(Some(page))
}

fn parse<T: serde::de::DeserializeOwned>(line: &[u8]) -> api::Result<T> {
    api::parse(str::from_utf8(line).unwrap_or_default())
}
