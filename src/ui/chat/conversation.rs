//! The turns that the Chat page shows, loaded and kept live.

use std::{collections::HashMap, sync::Arc};

use leptos::prelude::*;
use trace::{Event, Time, Turn, TurnFilter, TurnPage};

use crate::ui::{
    api,
    live_turn::LiveTurn,
    query::href,
    shared::use_shared,
    snapshot::{self, Known, Page},
    stream::{News, follow},
    tasks::Tasks,
};

const CLOCK_TOLERANCE_MS: f64 = 5_000.0;

#[derive(Clone, Debug, PartialEq)]
pub enum Scope {
    Conversation(String),
    /// A turn that belongs to no conversation.
    Turn(String),
}

impl Scope {
    fn of(turn: &Turn) -> Self {
        turn.conversation_id.clone().map_or_else(|| Self::Turn(turn.id.clone()), Self::Conversation)
    }

    fn holds(&self, turn: &Turn) -> bool {
        *self == Self::of(turn) || matches!(self, Self::Turn(id) if *id == turn.id)
    }

    /// The same name serves the pages' URLs and the list's filter.
    pub fn pair(&self) -> (&'static str, &str) {
        match self {
            Self::Conversation(id) => ("conversation", id),
            Self::Turn(id) => ("turn", id),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Conversation {
    /// `None` before the page is interactive, and while it waits for a first turn to follow.
    pub scope: Memo<Option<Scope>>,
    /// Oldest first.
    pub turns: RwSignal<Vec<LiveTurn>>,
    pub loaded: RwSignal<Option<api::Result<()>>>,
    pub earlier: RwSignal<Option<String>>,
    /// The turn that was sought, once it is among `turns`.
    pub found: RwSignal<Option<Arc<str>>>,
    /// The id of a turn to load, with that of its conversation.
    sought: StoredValue<Option<(String, String)>>,
    newest: RwSignal<Option<Arc<Turn>>>,
    now: RwSignal<Time>,
    /// Also those of which only spans have come so far.
    known: StoredValue<HashMap<Arc<str>, LiveTurn>>,
    version: StoredValue<Known>,
    tasks: Tasks,
}

impl Conversation {
    pub fn open(chosen: Memo<Option<Scope>>, follows_newest: Memo<bool>) -> Self {
        let newest = RwSignal::new(None::<Arc<Turn>>);
        let scope =
            Memo::new(
                move |_| if follows_newest.get() { newest.read().as_deref().map(Scope::of) } else { chosen.get() },
            );
        let it = Self {
            scope,
            turns: RwSignal::default(),
            loaded: RwSignal::default(),
            earlier: RwSignal::default(),
            found: RwSignal::default(),
            sought: StoredValue::default(),
            newest,
            now: use_shared().now,
            known: StoredValue::default(),
            version: StoredValue::default(),
            tasks: Tasks::new(),
        };
        Effect::new(move || {
            scope.track();
            it.clear();
            it.load(None);
        });
        let query = Memo::new(move |_| match chosen.get() {
            _ if follows_newest.get() => String::new(),
            Some(Scope::Conversation(id)) => href("", &[("conversation", id)]).split_off(1),
            Some(Scope::Turn(id)) => href("", &[("spans_of", id)]).split_off(1),
            None => "kinds=".into(),
        });
        let finding = Tasks::new();
        let find_newest = move || {
            finding.replace(async move {
                let known = newest.get_untracked();
                let Ok(mut page) = api::get::<TurnPage>("/api/v1/turns?limit=1").await else { return };
                let listed = page.turns.pop().map(Arc::new);
                // The one followed so far may be gone, but one that an event has brought meanwhile is not.
                match newest.get_untracked() == known {
                    true => newest.set(listed),
                    false => listed.iter().for_each(|turn| it.note_newest(turn)),
                }
            });
        };
        follow(query, move |news| {
            let has_missed = !matches!(&news, News::Events(events) if !events.contains(&Event::Reset));
            if has_missed && follows_newest.get_untracked() {
                find_newest();
            }
            match news {
                News::Events(events) => it.apply(events, follows_newest.get_untracked()),
                // Whatever happened between loading and subscribing is in this second load.
                News::Opened => it.load(None),
            }
        });
        it
    }

    fn clear(self) {
        self.tasks.abort();
        self.known.set_value(HashMap::new());
        self.version.set_value(Known::default());
        self.turns.set(Vec::new());
        self.loaded.set(None);
        self.earlier.set(None);
        self.found.set(None);
    }

    pub fn find(self, id: &str) -> Option<LiveTurn> {
        self.turns.read().iter().find(|turn| *turn.id == *id).cloned()
    }

    fn entry(self, id: &str) -> LiveTurn {
        self.known.write_value().entry(id.into()).or_insert_with(|| LiveTurn::new(id)).clone()
    }

    fn list(self, live: LiveTurn) {
        if !self.turns.read_untracked().contains(&live) {
            self.turns.update(|turns| {
                let at = turns.partition_point(|other| {
                    other.turn.read_untracked().started_at <= live.turn.read_untracked().started_at
                });
                turns.insert(at, live);
            });
        }
    }

    /// The next load of the turn's conversation goes back as far as it.
    pub fn seek(self, turn_id: &str, conversation_id: &str) {
        self.sought.set_value(Some((turn_id.into(), conversation_id.into())));
    }

    /// Ends on the turn that came first so far, so that the reader keeps their place.
    pub fn load_earlier(self) {
        if let Some((first, scope)) = self.turns.read_untracked().first().zip(self.scope.get_untracked()) {
            self.seek(&first.id, scope.pair().1);
        }
        self.load(self.earlier.get_untracked());
    }

    /// Loads the newest page, or the one at `cursor`, and adds it to what is there.
    pub fn load(self, cursor: Option<String>) {
        let Some(scope) = self.scope.get_untracked() else { return };
        let filter = match scope {
            Scope::Conversation(id) => TurnFilter { conversation: Some(id), cursor, ..TurnFilter::default() },
            Scope::Turn(id) => TurnFilter::of_turn(&id),
        };
        let version = self.version.get_value();
        self.tasks.spawn(async move {
            let page = snapshot::load(&filter, &mut *version.lock().await, &|id| self.entry(id), &|| {}).await;
            let outcome = page.map(|page| page.into_iter().for_each(|page| self.add(page, &filter)));
            self.loaded.set(Some(outcome));
        });
    }

    fn add(self, page: Page, filter: &TurnFilter) {
        let oldest = page.turns.last().filter(|_| filter.cursor.is_none() && page.next_cursor.is_some());
        let joins_up = oldest.is_some_and(|oldest| self.turns.read_untracked().contains(oldest));
        if !joins_up || self.loaded.read_untracked().is_none() {
            // More turns were missed than a page holds. Those before the gap can be loaded again.
            if let Some(start) = oldest.map(|oldest| oldest.turn.read_untracked().started_at) {
                self.turns.write().retain(|live| live.turn.read_untracked().started_at >= start);
            }
            self.earlier.set(page.next_cursor);
        }
        page.turns.into_iter().rev().for_each(|live| self.list(live));

        let Some((turn_id, _)) = self.sought.get_value().filter(|(_, id)| Some(id) == filter.conversation.as_ref())
        else {
            return;
        };
        match self.earlier.get_untracked().filter(|_| untrack(|| self.find(&turn_id)).is_none()) {
            Some(cursor) => self.load(Some(cursor)),
            None => {
                self.sought.set_value(None);
                self.found.set(Some(turn_id.into()));
            }
        }
    }

    /// Loads what events alone have left out of a turn, unless a load under way brings it.
    fn complete(self, live: LiveTurn) {
        let version = self.version.get_value();
        self.tasks.spawn(async move {
            let _turn = version.lock().await;
            if live.needs_loading() {
                let filter = TurnFilter::of_turn(&live.id);
                snapshot::load(&filter, &mut String::new(), &|_| live.clone(), &|| {}).await.ok();
            }
        });
    }

    fn note_newest(self, turn: &Arc<Turn>) {
        // A sender whose clock is ahead must not hold the page until that time comes.
        let future = self.now.get_untracked().plus_ms(CLOCK_TOLERANCE_MS);
        let gives_way =
            |old: &Arc<Turn>| turn.started_at > old.started_at || turn.id == old.id || old.started_at > future;
        if turn.test_run.is_none() && self.newest.read_untracked().as_ref().is_none_or(gives_way) {
            self.newest.set(Some(turn.clone()));
        }
    }

    fn apply(self, events: Vec<Event>, follows_newest: bool) {
        let (scope, mut touched) = (self.scope.get_untracked(), Vec::new());
        for event in events {
            let id = match &event {
                Event::Reset => {
                    self.forget_deleted();
                    continue;
                }
                Event::Turn(turn) => &turn.id,
                Event::Span(span) => &span.turn_id,
                Event::Delta(delta) => &delta.turn_id,
            };
            // Only the stream of one conversation is known to hold nothing else.
            let mut belongs = !follows_newest || self.known.read_value().contains_key(id.as_str());
            if let Event::Turn(turn) = &event {
                // The server has matched the id that was asked for, which may be stored as a pseudonym.
                let is_of_one_conversation = !follows_newest && matches!(scope, Some(Scope::Conversation(_)));
                belongs = is_of_one_conversation || scope.as_ref().is_some_and(|scope| scope.holds(turn));
                if follows_newest {
                    self.note_newest(turn);
                }
            }
            if belongs {
                let (live, is_turn) = (self.entry(id), matches!(event, Event::Turn(_)));
                live.apply(event);
                touched.extend((is_turn && !touched.contains(&live)).then_some(live));
            }
        }
        for live in touched {
            self.list(live.clone());
            if live.needs_loading() {
                self.complete(live);
            }
        }
    }

    /// After a reset, the cards that are still there keep their place on the screen.
    fn forget_deleted(self) {
        let (Some(scope), shown) = (self.scope.get_untracked(), self.turns.get_untracked()) else { return };
        self.load(None);
        self.tasks.spawn(async move {
            let Ok(page) = api::get::<TurnPage>(&href("/api/v1/turns", &[scope.pair(), ("limit", "1000")])).await
            else {
                return;
            };
            for gone in shown.iter().filter(|live| page.turns.iter().all(|turn| turn.id != *live.id)) {
                self.turns.write().retain(|live| live != gone);
                self.known.write_value().remove(&gone.id);
            }
        });
    }
}
