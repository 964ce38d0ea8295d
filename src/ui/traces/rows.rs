//! The list's turns. Those on the page update in place; new ones wait while somebody is reading.

use std::{sync::Arc, time::Duration};

use leptos::prelude::*;
use trace::{Turn, TurnFilter, TurnPage};

use crate::ui::{
    api,
    filters::to_filter,
    query::Pairs,
    shared::{every, use_shared},
    tasks::Tasks,
};

const REFRESH: Duration = Duration::from_millis(400);
/// Beyond this many rows, new turns push the oldest off the page.
const MOST_KEPT: usize = 300;
const PAGE: usize = 50;

pub type Row = ArcRwSignal<Arc<Turn>>;

#[derive(Clone, Copy)]
pub struct Rows {
    pub rows: RwSignal<Vec<Row>>,
    pub loaded: RwSignal<Option<api::Result<()>>>,
    pub cursor: RwSignal<Option<String>>,
    /// The first page as it now stands, while it has turns that are not shown.
    pub waiting: RwSignal<Option<TurnPage>>,
    pub is_being_read: StoredValue<bool>,
    is_stale: StoredValue<bool>,
    is_refreshing: StoredValue<bool>,
    filter: Signal<api::Result<TurnFilter>>,
    tasks: Tasks,
}

impl Rows {
    pub fn start(pairs: Memo<Pairs>) -> Self {
        let now = use_shared().now;
        let filter = Signal::derive(move || to_filter(&pairs.read(), now.get_untracked()));
        let it = Self {
            rows: RwSignal::default(),
            loaded: RwSignal::default(),
            cursor: RwSignal::default(),
            waiting: RwSignal::default(),
            is_being_read: StoredValue::default(),
            is_stale: StoredValue::default(),
            is_refreshing: StoredValue::default(),
            filter,
            tasks: Tasks::new(),
        };
        Effect::new(move || {
            pairs.track();
            it.reload();
            every(REFRESH, move || it.refresh());
        });
        it
    }

    async fn fetch(self, cursor: Option<String>, limit: Option<u32>) -> api::Result<TurnPage> {
        api::get(&format!("/api/v1/turns?{}", TurnFilter { cursor, limit, ..self.filter.get_untracked()? }.to_query()))
            .await
    }

    fn find(self, id: &str) -> Option<Row> {
        self.rows.read_untracked().iter().find(|row| row.read_untracked().id == id).cloned()
    }

    /// The row that is already on the page, if there is one.
    fn row(self, turn: Turn) -> Row {
        let Some(row) = self.find(&turn.id) else { return ArcRwSignal::new(Arc::new(turn)) };
        if row.with_untracked(|old| turn.revision > old.revision || turn.snippet != old.snippet) {
            row.set(Arc::new(turn));
        }
        row
    }

    pub fn reload(self) {
        self.replace(None);
    }

    /// After missed events or a deletion. It asks for as many turns as there are, so that a reader keeps their place.
    pub fn resync(self) {
        let waiting = self.waiting.read_untracked().as_ref().map_or(0, |page| self.count_new(page));
        self.replace(Some((self.rows.read_untracked().len() + waiting).max(PAGE) as u32));
    }

    fn replace(self, limit: Option<u32>) {
        self.is_refreshing.set_value(false);
        self.tasks.replace(async move {
            let page = self.fetch(None, limit).await;
            self.loaded.set(Some(page.as_ref().map(drop).map_err(Clone::clone)));
            let page = page.unwrap_or_default();
            self.rows.set(page.turns.into_iter().map(|turn| self.row(turn)).collect());
            self.cursor.set(page.next_cursor);
            self.waiting.set(None);
        });
    }

    pub fn load_more(self) {
        self.tasks.spawn(async move {
            let more = self.fetch(self.cursor.get_untracked(), None).await.map(|page| {
                let new: Vec<_> = page
                    .turns
                    .into_iter()
                    .filter(|turn| self.find(&turn.id).is_none())
                    .map(|turn| self.row(turn))
                    .collect();
                self.rows.write().extend(new);
                self.cursor.set(page.next_cursor);
            });
            self.loaded.set(Some(more));
        });
    }

    /// Only the server knows whether a new turn matches the filters.
    pub fn update(self, turn: &Arc<Turn>) {
        match self.find(&turn.id) {
            Some(row) if turn.revision > row.read_untracked().revision => {
                let snippet = row.read_untracked().snippet.clone();
                row.set(Arc::new(Turn { snippet, ..Turn::clone(turn) }));
            }
            Some(_) => {}
            None => self.refresh_soon(),
        }
    }

    pub fn refresh_soon(self) {
        self.is_stale.set_value(true);
    }

    fn refresh(self) {
        if !self.is_being_read.get_value() {
            self.show_waiting();
            self.drop_other_statuses();
        }
        if !self.is_stale.get_value() || self.is_refreshing.get_value() {
            return;
        }
        self.is_stale.set_value(false);
        self.is_refreshing.set_value(true);
        self.tasks.spawn(async move {
            if let Ok(page) = self.fetch(None, None).await {
                page.turns.iter().for_each(|turn| drop(self.row(turn.clone())));
                self.loaded.set(Some(Ok(())));
                self.waiting.set(Some(page).filter(|page| self.count_new(page) > 0));
            }
            self.is_refreshing.set_value(false);
            if !self.is_being_read.get_value() || self.rows.read_untracked().is_empty() {
                self.show_waiting();
            }
        });
    }

    /// A list of running turns loses those that have ended.
    fn drop_other_statuses(self) {
        let Ok(TurnFilter { status: Some(wanted), .. }) = self.filter.get_untracked() else { return };
        let matches = |row: &Row| row.read_untracked().status == wanted;
        if !self.rows.read_untracked().iter().all(matches) {
            self.rows.write().retain(matches);
        }
    }

    pub fn count_new(self, page: &TurnPage) -> usize {
        page.turns.iter().filter(|turn| self.find(&turn.id).is_none()).count()
    }

    pub fn show_waiting(self) {
        let Some(page) = self.waiting.get_untracked() else { return };
        let joins_up = page.turns.last().is_some_and(|last| self.find(&last.id).is_some());
        let mut rows: Vec<Row> = page.turns.into_iter().map(|turn| self.row(turn)).collect();
        if joins_up && self.rows.read_untracked().len() < MOST_KEPT {
            let older: Vec<Row> =
                self.rows.read_untracked().iter().filter(|row| !rows.contains(row)).cloned().collect();
            rows.extend(older);
        } else {
            self.cursor.set(page.next_cursor);
        }
        self.rows.set(rows);
        self.waiting.set(None);
    }
}
