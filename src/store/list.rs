//! Finding turns: a page of those that match, each with the text around its match.

use trace::{Marks, Sort, Span, Turn, TurnFilter, TurnPage};

use super::{
    Key, Result, Store, StoreError,
    codec::Record,
    conditions::Conditions,
    db::{Connection, Sql, sql},
    index::Searched,
    read,
    search::{self, Highlighter},
};

const DEFAULT_PAGE: u32 = 50;
const LARGEST_PAGE: u32 = 1_000;
/// A match is shown if it lies in this many of a turn's first spans.
const SNIPPET_SPANS: i64 = 2_000;

/// A search tries this many of the newest turns first, which spares collecting every turn that has a common word.
const SEARCH_WINDOWS: [i64; 2] = [500, 8_000];

impl Store {
    pub async fn turns(&self, filter: &TurnFilter) -> Result<TurnPage> {
        let column = match filter.sort.unwrap_or_default() {
            Sort::Time => "t.started_at",
            Sort::Duration => "t.duration_us",
            Sort::Cost => "t.cost_nano_usd",
        };
        let limit = filter.limit.unwrap_or(DEFAULT_PAGE).clamp(1, LARGEST_PAGE) as usize;
        let cursor = filter.cursor.as_ref().map(|cursor| {
            let parsed = cursor.split_once('_').and_then(|(a, b)| a.parse::<i64>().ok().zip(b.parse::<i64>().ok()));
            parsed.ok_or(StoreError::BadCursor)
        });
        let cursor = cursor.transpose()?;
        let after_cursor = || {
            let clause =
                |(value, key): (i64, i64)| sql!("AND (").and(sql!(column)).and(sql!(", t.key) < (?, ?)", value, key));
            cursor.map(clause).unwrap_or_default()
        };
        let mut db = self.db.reader().await?;
        let conditions = Conditions::of(&mut db, filter).await?;
        let query = |first: Key, window: Sql| {
            let select = sql!("SELECT t.key, t.body,").and(sql!(column)).and(sql!("FROM turns t WHERE t.listed = 1"));
            let order = sql!("ORDER BY").and(sql!(column)).and(sql!("DESC, t.key DESC LIMIT ?", limit as i64 + 1));
            select.and(conditions.sql(first)).and(after_cursor()).and(window).and(order)
        };

        let mut rows = Vec::new();
        if filter.q.is_some() && filter.sort.unwrap_or_default() == Sort::Time {
            for size in SEARCH_WINDOWS {
                let Some((first, start)) = newest_turns(&mut db, after_cursor(), size).await? else { break };
                rows = db.rows(query(first, sql!("AND t.started_at > ?", start))).await?;
                // With no match here the word is rare, and cheap to look for everywhere.
                if rows.is_empty() || rows.len() > limit {
                    break;
                }
            }
        }
        if rows.len() <= limit {
            rows = db.rows(query(Key(0), Sql::default())).await?;
        }
        let highlighter = filter.q.as_deref().and_then(Highlighter::new);
        let mut page = TurnPage::default();
        for row in rows.iter().take(limit) {
            let (_, mut turn) = read::turn_body(row, 1)?;
            if let Some(highlighter) = &highlighter {
                turn.snippet = snippet(&mut db, Key(row.get(0)?), &turn, highlighter).await?;
            }
            page.turns.push(turn);
        }
        if rows.len() > limit {
            page.next_cursor = Some(format!("{}_{}", rows[limit - 1].get::<i64>(2)?, rows[limit - 1].get::<i64>(0)?));
        }
        Ok(page)
    }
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

async fn snippet(db: &mut Connection, key: Key, turn: &Turn, highlighter: &Highlighter) -> Result<Option<String>> {
    let mut listed = [&turn.user_message, &turn.final_text, &turn.error].into_iter().flatten();
    if let Some(found) = listed.find_map(|text| highlighter.snippet(text)) {
        return Ok(Some(found));
    }
    let first = key.rows().start;
    for row in db.rows(sql!("SELECT body FROM spans WHERE key >= ? AND key < ?", first, first + SNIPPET_SPANS)).await? {
        let record = Record::open(row.get(0)?)?;
        let ((_, span), mut text): ((Marks, Span), _) = (record.light()?, String::new());
        search::push_text(&span, &record.heavy::<Searched>(db).await?.into(), &mut text);
        if let Some(found) = highlighter.snippet(&text) {
            return Ok(Some(found));
        }
    }
    Ok(None)
}
