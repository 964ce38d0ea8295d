//! Recent events in commit order, which subscribers read at their own pace.
//!
//! Invariant: a subscriber gets every event once and in order, or else a reset.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
};

use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use trace::{Delta, Event, SpanUpdate};

use super::Live;
use crate::store::Place;

const EVENTS_KEPT: usize = 16_384;
const MOST_SUBSCRIBERS: usize = 2_000;
/// Events handed to a subscriber at once, which is all that a stalled one can hold on to.
const EVENTS_AT_ONCE: usize = 256;

/// Which subscribers an event is for.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Audience {
    place: Place,
    pub in_member: bool,
    /// For a reset: where turns were deleted. Without it, a reset is for everyone.
    deleted: Option<Arc<BTreeSet<Place>>>,
}

impl Audience {
    pub fn of(place: Place, in_member: bool) -> Self {
        Self { place, in_member, deleted: None }
    }

    pub(super) fn of_deleted(places: BTreeSet<Place>) -> Self {
        Self { deleted: Some(places.into()), ..Self::default() }
    }
}

pub struct Item {
    /// Deltas are not stored, so they have none.
    number: Option<u64>,
    pub audience: Audience,
    pub event: Event,
    json: OnceLock<String>,
}

impl Item {
    fn new(number: u64, audience: Audience, event: Event) -> Arc<Self> {
        let number = (!matches!(event, Event::Delta(_))).then_some(number);
        Arc::new(Self { number, audience, event, json: OnceLock::new() })
    }

    pub fn name(&self) -> &'static str {
        match self.event {
            Event::Turn(_) => "turn",
            Event::Span(_) => "span",
            Event::Delta(_) => "delta",
            Event::Reset => "reset",
        }
    }

    /// Made once, and only if somebody is listening.
    pub fn json(&self) -> &str {
        let json = || match &self.event {
            Event::Turn(turn) => serde_json::to_string(turn),
            Event::Span(span) => serde_json::to_string(span),
            Event::Delta(delta) => serde_json::to_string(delta),
            Event::Reset => Ok("{}".into()),
        };
        self.json.get_or_init(|| json().unwrap_or_default())
    }
}

#[derive(Default)]
struct Recent {
    items: VecDeque<Arc<Item>>,
    /// The number of the first of `items`.
    first: u64,
    /// The text so far of each running span, by turn and span.
    drafts: BTreeMap<(String, String), (Audience, Delta)>,
}

impl Recent {
    /// A reader who resumes from before a deletion must not be told what was deleted.
    fn forget(&mut self, deleted: Option<&BTreeSet<Place>>) {
        let Some(deleted) = deleted else {
            self.first = self.end();
            return self.items.clear();
        };
        self.drafts.retain(|_, (audience, _)| !deleted.contains(&audience.place));
        for (item, number) in self.items.iter_mut().zip(self.first..) {
            if !matches!(item.event, Event::Reset) && deleted.contains(&item.audience.place) {
                *item = Item::new(number, Audience::of_deleted([item.audience.place.clone()].into()), Event::Reset);
            }
        }
    }

    fn end(&self) -> u64 {
        self.first + self.items.len() as u64
    }
}

pub(super) struct Feed {
    /// Ids from another process mean nothing here.
    epoch: String,
    recent: RwLock<Recent>,
    grown: watch::Sender<()>,
    subscribers: AtomicUsize,
    most_subscribers: AtomicUsize,
    /// Until then nobody holds an id to resume from, so no event need be kept.
    has_had_subscriber: AtomicBool,
}

impl Feed {
    pub fn new(epoch: String) -> Self {
        Self {
            epoch,
            recent: RwLock::default(),
            grown: watch::Sender::new(()),
            subscribers: AtomicUsize::new(0),
            most_subscribers: MOST_SUBSCRIBERS.into(),
            has_had_subscriber: AtomicBool::new(false),
        }
    }

    pub fn limit_subscribers(&self, most: usize) {
        self.most_subscribers.fetch_min(most, Ordering::Relaxed);
    }

    pub fn subscribers(&self) -> usize {
        self.subscribers.load(Ordering::Relaxed)
    }

    pub fn publish(&self, events: Vec<(Audience, Event)>) {
        if events.is_empty() {
            return;
        }
        let mut recent = self.recent.write();
        for (audience, event) in events {
            match &event {
                Event::Delta(delta) => {
                    let empty = || (audience.clone(), Delta { offset: 0, text: String::new(), ..Delta::clone(delta) });
                    let draft =
                        recent.drafts.entry((delta.turn_id.clone(), delta.span_id.clone())).or_insert_with(empty);
                    delta.apply_to(&mut draft.1.text);
                }
                Event::Span(span) if span.status.is_finished() && !recent.drafts.is_empty() => {
                    recent.drafts.remove(&(span.turn_id.clone(), span.id.clone()));
                }
                // It says that turns were deleted, on whichever replica.
                Event::Reset => recent.forget(audience.deleted.as_deref()),
                Event::Turn(turn) if turn.status.is_finished() => recent.drafts.retain(|key, _| key.0 != turn.id),
                _ => {}
            }
            let item = Item::new(recent.end(), audience, event);
            recent.items.push_back(item);
        }
        let kept = if self.has_had_subscriber.load(Ordering::Relaxed) { EVENTS_KEPT } else { 0 };
        let excess = recent.items.len().saturating_sub(kept);
        recent.items.drain(..excess);
        recent.first += excess as u64;
        drop(recent);
        self.grown.send_replace(());
    }

    /// The part of `whole` that readers do not have yet.
    pub fn news_in(&self, whole: Delta) -> Option<Delta> {
        let recent = self.recent.read();
        let sent = recent.drafts.get(&(whole.turn_id.clone(), whole.span_id.clone())).map_or("", |draft| &draft.1.text);
        let offset = sent.chars().zip(whole.text.chars()).take_while(|(a, b)| a == b).count();
        let text: String = whole.text.chars().skip(offset).collect();
        (!text.is_empty()).then_some(Delta { offset, text, ..whole })
    }

    /// Keeps the text of spans that are ended from outside.
    pub fn drafts_as_outputs(&self, turn_id: &str) -> Vec<SpanUpdate> {
        let output = |(_, draft): &(Audience, Delta)| SpanUpdate {
            output: Some(draft.text.clone().into()),
            ..SpanUpdate::new(turn_id, &draft.span_id)
        };
        self.recent.read().drafts.values().filter(|draft| draft.1.turn_id == turn_id).map(output).collect()
    }
}

pub struct Subscription {
    live: Arc<Live>,
    /// The ids that the one conversation it follows may be stored under.
    conversation_ids: Option<Vec<String>>,
    grown: watch::Receiver<()>,
    next: u64,
    /// Deltas before this number are covered by `drafts`, which follow the events that were missed.
    joined_at: u64,
    drafts: Vec<Arc<Item>>,
    needs_reset: bool,
}

impl Subscription {
    pub(super) fn open(
        live: Arc<Live>,
        conversation_ids: Option<Vec<String>>,
        last_event_id: Option<&str>,
    ) -> Option<Self> {
        live.feed.has_had_subscriber.store(true, Ordering::Relaxed);
        let has_room =
            live.feed.subscribers.fetch_add(1, Ordering::Relaxed) < live.feed.most_subscribers.load(Ordering::Relaxed);
        let grown = live.feed.grown.subscribe();
        let mut subscription = Self {
            live: live.clone(),
            conversation_ids,
            grown,
            next: 0,
            joined_at: 0,
            drafts: Vec::new(),
            needs_reset: false,
        };
        let recent = live.feed.recent.read();
        subscription.join(&recent);
        if let Some(id) = last_event_id {
            let next = id.strip_prefix(&live.feed.epoch).and_then(|rest| rest.strip_prefix('-')?.parse::<u64>().ok());
            match next.filter(|next| (recent.first..=recent.end()).contains(next)) {
                Some(next) => subscription.next = next,
                None => subscription.needs_reset = true,
            }
        }
        has_room.then_some(subscription)
    }

    fn join(&mut self, recent: &Recent) {
        self.next = recent.end();
        self.joined_at = recent.end();
        let drafts = recent.drafts.values().filter(|(audience, _)| self.is_for(&audience.place));
        self.drafts =
            drafts.map(|(audience, text)| Item::new(0, audience.clone(), Event::Delta(text.clone().into()))).collect();
    }

    fn is_for(&self, place: &Place) -> bool {
        let is_followed = |id: &String| place.conversation_id.as_deref() == Some(id);
        self.live.caller.reaches(place.project.as_deref())
            && self.conversation_ids.as_ref().is_none_or(|ids| ids.iter().any(is_followed))
    }

    /// The id to resume from if the stream is lost before its first event.
    pub fn start_id(&self) -> Option<String> {
        if self.needs_reset { None } else { Some(format!("{}-{}", self.live.feed.epoch, self.next)) }
    }

    /// The id to resume from after this item.
    pub fn id_of(&self, item: &Item) -> Option<String> {
        item.number.map(|number| format!("{}-{}", self.live.feed.epoch, number.wrapping_add(1)))
    }

    /// Waits for events. Returns `None` when the server stops. Cancelling loses nothing.
    pub async fn next(&mut self) -> Option<Vec<Arc<Item>>> {
        loop {
            self.grown.mark_unchanged();
            let items = self.take();
            if !items.is_empty() {
                return Some(items);
            }
            self.live.closing.run_until_cancelled(self.grown.changed()).await?.ok()?;
        }
    }

    fn take(&mut self) -> Vec<Arc<Item>> {
        let live = self.live.clone();
        let recent = live.feed.recent.read();
        if std::mem::take(&mut self.needs_reset) || self.next < recent.first {
            self.join(&recent);
            return vec![Item::new(self.next.wrapping_sub(1), Audience::default(), Event::Reset)];
        }
        let mut items = Vec::new();
        loop {
            if self.next >= self.joined_at {
                items.append(&mut self.drafts);
            }
            let next = recent.items.get((self.next - recent.first) as usize);
            let Some(item) = next.filter(|_| items.len() < EVENTS_AT_ONCE) else { return items };
            let is_covered = item.number.is_none() && self.next < self.joined_at;
            let is_wanted = match (&item.event, &item.audience.deleted) {
                (Event::Reset, None) => true,
                (_, Some(places)) => places.iter().any(|place| self.is_for(place)),
                _ => self.is_for(&item.audience.place) && !is_covered,
            };
            if is_wanted {
                items.push(item.clone());
            }
            self.next += 1;
        }
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.live.feed.subscribers.fetch_sub(1, Ordering::Relaxed);
    }
}
