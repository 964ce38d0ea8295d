//! The list's turns. Those on the page update in place; new ones wait while somebody is reading.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use leptos::prelude::*;
use trace::{Turn, TurnFilter, TurnPage, condition::Check};

use crate::ui::{
    api, clock,
    filters::{broken_link, to_filter},
    query::Pairs,
    scan::Scan,
    shared::{every, use_shared},
    tasks::Tasks,
};

const REFRESH: Duration = Duration::from_millis(400);
/// Beyond this many rows, new turns push the oldest off the page.
const MOST_KEPT: usize = 300;
const PAGE: usize = 50;
/// A search that is slow is repeated so much less often than it takes.
const REST_AFTER_SEARCH: f64 = 4.0;

pub type Row = ArcRwSignal<Arc<Turn>>;

#[derive(Clone, Copy)]
pub struct Rows {
    pub rows: RwSignal<Vec<Row>>,
    pub loaded: RwSignal<Option<api::Result<()>>>,
    pub cursor: RwSignal<Option<String>>,
    /// The first page as it now stands, while it has turns that are not shown.
    pub waiting: RwSignal<Option<TurnPage>>,
    /// Of the turns that matched when the shown rows were last brought up to date, and whether that is an estimate.
    pub total: RwSignal<(u64, bool)>,
    pub warnings: RwSignal<Vec<String>>,
    /// The ids of the turns that the reader has ticked.
    pub ticked: RwSignal<BTreeSet<String>>,
    pub scan: Scan,
    /// The filters that the rows were found under. They lag behind the URL.
    found_under: RwSignal<Pairs>,
    pairs: Memo<Pairs>,
    /// The reader works through the rows, so none comes or goes by itself.
    keeps_rows: Signal<bool>,
    /// By the browser's monotonic clock.
    rests_until: StoredValue<f64>,
    pub is_being_read: StoredValue<bool>,
    /// The rows that the first page no longer has, though it reaches past them.
    departed: StoredValue<Vec<Row>>,
    is_stale: StoredValue<bool>,
    is_refreshing: StoredValue<bool>,
    pub filter: Signal<api::Result<TurnFilter>>,
    tasks: Tasks,
}

impl Rows {
    pub fn start(pairs: Memo<Pairs>, keeps_rows: Signal<bool>) -> Self {
        let now = use_shared().now;
        let filter = Signal::derive(move || to_filter(&pairs.read(), now.get_untracked()));
        let it = Self {
            rows: RwSignal::default(),
            loaded: RwSignal::default(),
            cursor: RwSignal::default(),
            waiting: RwSignal::default(),
            total: RwSignal::default(),
            warnings: RwSignal::default(),
            ticked: RwSignal::default(),
            scan: Scan::default(),
            found_under: RwSignal::default(),
            pairs,
            keeps_rows,
            rests_until: StoredValue::default(),
            is_being_read: StoredValue::default(),
            departed: StoredValue::default(),
            is_stale: StoredValue::default(),
            is_refreshing: StoredValue::default(),
            filter,
            tasks: Tasks::new(),
        };
        Effect::new(move || {
            pairs.track();
            it.ticked.set(BTreeSet::new());
            it.reload();
            every(REFRESH, move || it.refresh());
        });
        it
    }

    async fn fetch(self, cursor: Option<String>, limit: Option<u32>, scan: Option<Scan>) -> api::Result<TurnPage> {
        let path = format!("/api/v1/turns?{}", TurnFilter { cursor, limit, ..self.filter.get_untracked()? }.to_query());
        let started = clock::monotonic_ms();
        let page = match scan {
            Some(scan) => scan.get(&path).await,
            None => api::get(&path).await,
        };
        let ended = clock::monotonic_ms();
        self.rests_until.set_value(ended + REST_AFTER_SEARCH * (ended - started));
        page
    }

    /// No more is asked for until the filters change, or the reader tries again.
    pub fn cancel(self) {
        self.tasks.abort();
        self.rests_until.set_value(f64::INFINITY);
        self.show(Err(self.scan.cancelled()));
    }

    fn show(self, page: api::Result<TurnPage>) {
        self.loaded.set(Some(page.as_ref().map(drop).map_err(Clone::clone)));
        let page = page.unwrap_or_default();
        self.note_total(&page);
        self.rows.set(page.turns.into_iter().map(|turn| self.row(turn)).collect());
        self.found_under.set(self.pairs.get_untracked());
        self.cursor.set(page.next_cursor);
        self.waiting.set(None);
        self.departed.set_value(Vec::new());
    }

    fn note_total(self, page: &TurnPage) {
        self.total.set((page.total, page.total_is_estimate));
        self.warnings.set(page.warnings.clone());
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

    /// For what would act on every turn if a misspelt filter were ignored.
    pub fn strict_filter(self) -> api::Result<TurnFilter> {
        self.filter.get_untracked()?.strict().map_err(broken_link)
    }

    pub fn is_up_to_date(self) -> bool {
        *self.found_under.read() == *self.pairs.read()
    }

    pub fn reload(self) {
        self.replace(None);
    }

    /// After missed events or a deletion. It asks for as many turns as there are, so that a reader keeps their place.
    pub fn resync(self) {
        let waiting = self.waiting.read_untracked().as_ref().map_or(0, |page| self.count_new(page));
        self.replace(Some((self.rows.read_untracked().len() + waiting).clamp(PAGE, 1_000) as u32));
    }

    fn replace(self, limit: Option<u32>) {
        self.is_refreshing.set_value(true);
        self.tasks.replace(async move {
            self.show(self.fetch(None, limit, Some(self.scan)).await);
            self.is_refreshing.set_value(false);
        });
    }

    pub fn load_more(self) {
        self.tasks.spawn(async move {
            let more = self.fetch(self.cursor.get_untracked(), None, Some(self.scan)).await.map(|page| {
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
                // It may no longer count.
                if self.filter.get_untracked().is_ok_and(|filter| filter != TurnFilter::default()) {
                    self.refresh_soon();
                }
            }
            Some(_) => {}
            None => self.refresh_soon(),
        }
    }

    pub fn refresh_soon(self) {
        self.is_stale.set_value(true);
    }

    fn refresh(self) {
        if !self.is_being_read.get_value() && !self.keeps_rows.get_untracked() {
            self.show_waiting();
            self.drop_unmatched();
        }
        if !self.is_stale.get_value()
            || self.is_refreshing.get_value()
            || clock::monotonic_ms() < self.rests_until.get_value()
        {
            return;
        }
        self.is_stale.set_value(false);
        self.is_refreshing.set_value(true);
        self.tasks.spawn(async move {
            if let Ok(mut page) = self.fetch(None, None, None).await {
                page.turns.iter().for_each(|turn| drop(self.row(turn.clone())));
                self.loaded.set(Some(Ok(())));
                self.note_departed(&page);
                if self.keeps_rows.get_untracked() {
                    // As rows stop matching, later ones move up into the first page. They are not new.
                    let newest = self.rows.read_untracked().iter().map(|row| row.read_untracked().started_at).max();
                    page.turns.retain(|turn| Some(turn.started_at) > newest);
                }
                if self.count_new(&page) == 0 || self.keeps_rows.get_untracked() {
                    self.note_total(&page);
                }
                self.waiting.set(Some(page).filter(|page| self.count_new(page) > 0));
            }
            self.is_refreshing.set_value(false);
            if !self.is_being_read.get_value() && !self.keeps_rows.get_untracked()
                || self.rows.read_untracked().is_empty()
            {
                self.show_waiting();
            }
        });
    }

    /// A turn may have changed, or been deleted, while no stream was open to say so.
    fn note_departed(self, page: &TurnPage) {
        let rows = self.rows.read_untracked();
        let is_on_page = |row: &Row| page.turns.iter().any(|turn| turn.id == row.read_untracked().id);
        let reach =
            if page.next_cursor.is_none() { rows.len() } else { rows.iter().rposition(is_on_page).unwrap_or(0) };
        self.departed.set_value(rows[..reach].iter().filter(|row| !is_on_page(row)).cloned().collect());
    }

    /// A list of running turns loses those that have ended, and a list of failures those that have recovered.
    fn drop_unmatched(self) {
        let Ok(filter) = self.filter.get_untracked() else { return };
        let wants_stale = filter.conditions.iter().any(|it| it.check == Check::Has("stale".into()));
        let matches = |row: &Row| {
            let turn = row.read_untracked();
            filter.status.is_none_or(|wanted| turn.status == wanted)
                && filter.failed.is_none_or(|wanted| (turn.error_count > 0) == wanted)
                && (turn.stale || !wants_stale)
                && !self.departed.read_value().contains(row)
        };
        if !self.rows.read_untracked().iter().all(matches) {
            self.rows.write().retain(matches);
        }
    }

    pub fn count_new(self, page: &TurnPage) -> usize {
        let on_page = page.turns.iter().filter(|turn| self.find(&turn.id).is_none()).count();
        on_page.max(if on_page > 0 { page.total.saturating_sub(self.total.get_untracked().0) as usize } else { 0 })
    }

    pub fn show_waiting(self) {
        let Some(page) = self.waiting.get_untracked() else { return };
        self.note_total(&page);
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
