//! Finding turns: a page of those that match, each with the text around its match.

use trace::{Sort, TurnFilter, TurnPage, condition::Check};

use super::{
    Key, Result, Store, StoreError,
    conditions::Conditions,
    count::{self, COUNTED_EXACTLY, Total},
    db::{Connection, Row, Sql, sql},
    read,
    scan::{Watcher, may_scan},
    search::Highlighter,
    snippets::snippet,
};

const DEFAULT_PAGE: u32 = 50;
const LARGEST_PAGE: u32 = 1_000;

/// A search tries this many of the newest turns first, which spares collecting every turn that has a common word.
const SEARCH_WINDOWS: [i64; 2] = [500, 8_000];

#[derive(Clone, Copy)]
pub enum Listing<'a> {
    PageOnly,
    WithTotal(Watcher<'a>),
}

/// Where a page begins in the order of its filter, and how long it is.
#[derive(Clone, Copy)]
struct Window {
    /// The sorted value and the key of the turn before it.
    after: Option<(i64, i64)>,
    limit: usize,
}

impl Window {
    fn of(filter: &TurnFilter) -> Result<Self> {
        let parse = |cursor: &String| {
            let parsed = cursor.split_once('_').and_then(|(a, b)| a.parse::<i64>().ok().zip(b.parse::<i64>().ok()));
            parsed.ok_or(StoreError::BadCursor)
        };
        Ok(Self {
            after: filter.cursor.as_ref().map(parse).transpose()?,
            limit: filter.limit.unwrap_or(DEFAULT_PAGE).clamp(1, LARGEST_PAGE) as usize,
        })
    }

    fn clause(self, [column, key]: [&'static str; 2]) -> Sql {
        let clause = |(value, last): (i64, i64)| {
            sql!("AND (").and(sql!(column)).and(sql!(",")).and(sql!(key)).and(sql!(") < (?, ?)", value, last))
        };
        self.after.map(clause).unwrap_or_default()
    }
}

fn sort_columns(conditions: &Conditions<'_>) -> [&'static str; 2] {
    match conditions.filter.sort.unwrap_or_default() {
        Sort::Time => conditions.order_columns(),
        Sort::Duration => ["t.duration_us", "t.key"],
        Sort::Cost => ["t.cost_nano_usd", "t.key"],
    }
}

fn order_by([column, key]: [&'static str; 2]) -> Sql {
    sql!("ORDER BY").and(sql!(column)).and(sql!("DESC,")).and(sql!(key)).and(sql!("DESC"))
}

fn with_total(page: TurnPage, total: Result<Total>) -> Result<TurnPage> {
    let (total, total_is_estimate) = match total {
        Ok(Total::Exact(count)) => (count, false),
        Ok(Total::Estimate(count)) => (count, true),
        Err(error) if error.is_damage() => (page.turns.len() as u64, true),
        Err(error) => return Err(error),
    };
    Ok(TurnPage { total, total_is_estimate, ..page })
}

impl Store {
    pub async fn turns(&self, filter: &TurnFilter, listing: Listing<'_>) -> Result<TurnPage> {
        let window = Window::of(filter)?;
        let Some(filter) = &self.narrowed(filter) else { return Ok(TurnPage::default()) };
        let mut db = self.db.reader().await?;
        let mut conditions = Conditions::of(&mut db, filter).await?;
        let mut scanned = None;
        if may_scan(filter) {
            drop(db);
            scanned = self.scan_for_page(&mut conditions, window, listing).await?;
            db = self.db.reader().await?;
        }
        if matches!(listing, Listing::PageOnly) {
            return self.page(&mut db, &mut conditions, window).await;
        }
        if conditions.is_label_alone() {
            // Counting a label's rows takes longer than the page, so the two go side by side.
            let counted = conditions.clone();
            let count = async move { count::total(&mut db, &counted).await };
            let page = async { self.page(&mut self.db.reader().await?, &mut conditions, window).await };
            let (total, page) = futures::join!(count, page);
            return with_total(page?, total);
        }
        let page = self.page(&mut db, &mut conditions, window).await?;
        let total = match scanned {
            Some(total) => Ok(total),
            None if window.after.is_none() && page.next_cursor.is_none() => Ok(Total::Exact(page.turns.len() as u64)),
            None => count::total(&mut db, &conditions).await,
        };
        with_total(page, total)
    }

    async fn page(&self, db: &mut Connection, conditions: &mut Conditions<'_>, window: Window) -> Result<TurnPage> {
        let filter = conditions.filter;
        let mut page = TurnPage::default();
        let rows = match page_rows(db, conditions, window).await {
            Err(error) if error.is_damage() && filter.sort.unwrap_or_default() == Sort::Time => {
                let rows = rows_past_damage(db, conditions, window, &mut page.damaged).await?;
                // Nothing says whose an unreadable row is.
                if self.project.is_some() && !page.damaged.is_empty() {
                    page.damaged = vec!["one whose project is not known".into()];
                }
                rows
            }
            rows => rows?,
        };

        let phrase =
            filter.conditions.iter().find(|it| matches!(it.check, Check::Phrase(_))).map(|it| it.value.as_str());
        let highlighter = phrase.or(filter.q.as_deref()).and_then(Highlighter::new);
        for row in rows.iter().take(window.limit) {
            let Ok((_, mut turn)) = read::turn_body(row, 1) else {
                page.damaged.push(row.get(3)?);
                continue;
            };
            if let Some(highlighter) = &highlighter {
                turn.snippet = match snippet(db, Key(row.get(0)?), &turn, highlighter).await {
                    Err(error) if error.is_damage() => None,
                    found => found?,
                };
            }
            page.turns.push(turn);
        }
        if rows.len() > window.limit {
            let last = &rows[window.limit - 1];
            page.next_cursor = Some(format!("{}_{}", last.get::<i64>(2)?, last.get::<i64>(0)?));
        }
        Ok(page)
    }

    /// If the filter needs spans to be read, narrows the conditions to the turns that pass, and gives their number.
    async fn scan_for_page(
        &self,
        conditions: &mut Conditions<'_>,
        window: Window,
        listing: Listing<'_>,
    ) -> Result<Option<Total>> {
        let scan = self.prepare_scan(conditions).await?;
        if !scan.reads_spans() {
            return Ok(None);
        }
        let columns = sort_columns(conditions);
        let (watcher, wanted, skipped): (Watcher<'_>, _, _) = match listing {
            Listing::PageOnly => (&drop, 0, window.clause(columns)),
            Listing::WithTotal(watcher) => (watcher, COUNTED_EXACTLY, Sql::default()),
        };
        let query = sql!("SELECT")
            .and(sql!(columns[0]))
            .and(sql!(", t.key"))
            .and(conditions.rows(Key(0)))
            .and(skipped)
            .and(order_by(columns));
        let mut places: Vec<(i64, i64)> = Vec::new();
        let keep = |row: Row| {
            places.push((row.get(0)?, row.get(1)?));
            Ok(())
        };
        self.db.reader().await?.each(query, keep).await?;

        let candidates: Vec<Key> = places.iter().map(|&(_, key)| Key(key)).collect();
        let mut found = 0;
        let mut on_page = 0;
        let mut stopped_at = None;
        let is_enough = |at: usize| {
            found += 1;
            on_page += usize::from(window.after.is_none_or(|last| places[at] < last));
            stopped_at = Some(at + 1).filter(|_| on_page > window.limit && found > wanted);
            stopped_at.is_some()
        };
        conditions.keys = Some(self.read_through(&scan, &candidates, watcher, is_enough).await?);
        Ok(Some(match stopped_at {
            Some(read) if read < candidates.len() => Total::from_sample(found, read as f64 / candidates.len() as f64),
            _ => Total::Exact(found),
        }))
    }
}

/// One more than the page holds, if there is one. Each has a key, a body, the sorted value and an id.
async fn page_rows(db: &mut Connection, conditions: &Conditions<'_>, window: Window) -> Result<Vec<Row>> {
    let columns = sort_columns(conditions);
    let query = |first: Key, recent: Sql| {
        let select =
            sql!("SELECT t.key, t.body,").and(sql!(columns[0])).and(sql!(", t.id")).and(conditions.rows(first));
        select
            .and(window.clause(columns))
            .and(recent)
            .and(order_by(columns))
            .and(sql!("LIMIT ?", window.limit as i64 + 1))
    };
    let filter = conditions.filter;
    if filter.q.is_some() && filter.sort.unwrap_or_default() == Sort::Time {
        for size in SEARCH_WINDOWS {
            let Some((first, start)) = newest_turns(db, window.clause(columns), size).await? else { break };
            let rows = db.rows(query(first, sql!("AND t.started_at > ?", start))).await?;
            if rows.len() > window.limit {
                return Ok(rows);
            }
            // With no match here the word is rare, and cheap to look for everywhere.
            if rows.is_empty() {
                break;
            }
        }
    }
    db.rows(query(Key(0), Sql::default())).await
}

/// The lowest key and the earliest start among the newest turns, unless those are all the turns.
async fn newest_turns(db: &mut Connection, condition: Sql, count: i64) -> Result<Option<(Key, i64)>> {
    let query =
        sql!("SELECT COUNT(*), MIN(key), MIN(started_at) FROM (SELECT key, started_at FROM turns t WHERE 1 = 1")
            .and(condition)
            .and(sql!("ORDER BY started_at DESC LIMIT ?) AS newest", count));
    match db.rows(query).await?.first() {
        Some(row) if row.get::<i64>(0)? == count => Ok(Some((Key(row.get(1)?), row.get(2)?))),
        _ => Ok(None),
    }
}

/// As [`page_rows`], for a table with a damaged page. It goes by the index of times, and reads one turn at a time.
async fn rows_past_damage(
    db: &mut Connection,
    conditions: &mut Conditions<'_>,
    mut window: Window,
    damaged: &mut Vec<String>,
) -> Result<Vec<Row>> {
    const COLUMNS: [&str; 2] = ["t.started_at", "t.key"];
    let only = conditions.keys.take();
    let mut rows = Vec::new();
    // Those after the page's last turn are the next page's to name.
    let mut unread = Vec::new();
    while rows.len() <= window.limit {
        let next = sql!("SELECT t.started_at, t.key FROM turns t WHERE 1 = 1")
            .and(window.clause(COLUMNS))
            .and(order_by(COLUMNS));
        let Some(place) = db.rows(next.and(sql!("LIMIT 1"))).await?.pop() else {
            damaged.append(&mut unread);
            break;
        };
        let (start, key) = (place.get(0)?, Key(place.get(1)?));
        window.after = Some((start, key.0));
        if only.as_ref().is_some_and(|keys| !keys.contains(&key)) {
            continue;
        }
        if rows.len() < window.limit {
            damaged.append(&mut unread);
        }
        conditions.keys = Some(vec![key]);
        match db.rows(sql!("SELECT t.key, t.body, t.started_at, t.id").and(conditions.rows(key))).await {
            Err(error) if error.is_damage() => {
                let id = read::id_by_index(db, key).await;
                unread
                    .push(id.unwrap_or_else(|| format!("the turn that started at {}", trace::Time::from_micros(start))))
            }
            found => rows.extend(found?),
        }
    }
    conditions.keys = only;
    Ok(rows)
}
