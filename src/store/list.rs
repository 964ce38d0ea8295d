//! Finding turns: filters, search, paging, and the digests behind Insights.

use super::{
    Key, Result, Store, StoreError,
    codec::Record,
    db::{Connection, Sql, sql},
    index::{Searched, facet},
    read,
    search::{self, Highlighter},
};
use crate::trace::{
    Labels, Marks, Sort, Span, Time, Turn, TurnFilter, TurnPage,
    insights::{Digest, Tally},
};

const DEFAULT_PAGE: u32 = 50;
const LARGEST_PAGE: u32 = 1_000;
/// A match is shown if it lies in this many of a turn's first spans.
const SNIPPET_SPANS: i64 = 2_000;
const LABEL_TURNS: i64 = 2_000;

/// A search tries this many of the newest turns first, so that a common word costs no more in a larger store.
const SEARCH_WINDOWS: [i64; 2] = [500, 8_000];
const DIGESTS_AT_ONCE: i64 = 2_048;

/// `AND …` clauses over `turns t`. Words are looked for from the turn `first` on.
fn conditions(filter: &TurnFilter, postgres: bool, first: Key) -> Sql {
    let mut sql = Sql::default();
    for (clause, value) in [
        ("AND t.id = ?", filter.turn.as_deref()),
        ("AND t.project = ?", filter.project.as_deref()),
        ("AND t.environment = ?", filter.environment.as_deref()),
        ("AND t.conversation_id = ?", filter.conversation.as_deref()),
        ("AND t.user_id = ?", filter.user.as_deref()),
        ("AND t.status = ?", filter.status.map(|status| status.as_str())),
    ] {
        sql = value.into_iter().fold(sql, |sql, value| sql.and(sql!(clause, value)));
    }
    for (clause, time) in [("AND t.started_at >= ?", filter.from), ("AND t.started_at < ?", filter.to)] {
        sql = time.into_iter().fold(sql, |sql, time| sql.and(sql!(clause, time)));
    }
    if let Some(failed) = filter.failed {
        sql = sql.and(sql!(if failed { "AND t.error_count > 0" } else { "AND t.error_count = 0" }));
    }
    let named = [('a', &filter.agent), ('m', &filter.model), ('t', &filter.tool), ('e', &filter.cause)];
    let facets = named.into_iter().filter_map(|(kind, name)| Some((facet(kind, name.as_ref()?), true)));
    for (facet, wanted) in facets.chain(filter.looping.map(|wanted| (facet('l', ""), wanted))) {
        sql = sql.and(sql!("AND EXISTS (SELECT 1 FROM digests f WHERE f.turn_key = t.key AND"));
        sql = sql.and(sql!(if postgres { "strpos(f.facets, ?)" } else { "instr(f.facets, ?)" }, &facet));
        sql = sql.and(sql!(if wanted { "> 0)" } else { "= 0)" }));
    }
    if let Some(query) = &filter.q {
        let matches = match postgres {
            true => "SELECT key >> 24 FROM search WHERE words @@ CAST(? AS tsquery) AND key >= ? UNION ALL",
            false => "SELECT rowid >> 24 FROM search WHERE search MATCH ? AND rowid >= ? UNION ALL",
        };
        let (terms, id) = (search::terms(query, postgres), query.trim());
        let by_id = || sql!("SELECT key FROM turns WHERE id = ? OR conversation_id = ?)", id, id);
        for term in &terms {
            sql = sql.and(sql!("AND t.key IN (")).and(sql!(matches, term, first.row(0))).and(by_id());
        }
        if terms.is_empty() {
            sql = sql.and(sql!("AND t.key IN (")).and(by_id());
        }
    }
    sql
}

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
        let query = |first: Key, window: Sql| {
            let select = sql!("SELECT t.key, t.body,").and(sql!(column)).and(sql!("FROM turns t WHERE t.listed = 1"));
            let order = sql!("ORDER BY").and(sql!(column)).and(sql!("DESC, t.key DESC LIMIT ?", limit as i64 + 1));
            select.and(conditions(filter, self.db.is_postgres(), first)).and(after_cursor()).and(window).and(order)
        };

        let mut db = self.db.reader().await?;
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

    /// The starts of the oldest and the newest turn.
    pub async fn time_range(&self) -> Result<Option<(Time, Time)>> {
        let query = sql!("SELECT (SELECT MIN(started_at) FROM turns), (SELECT MAX(started_at) FROM turns)");
        let Some(row) = self.db.rows(query).await?.pop() else { return Ok(None) };
        let time = |column| Ok::<_, StoreError>(row.get::<Option<i64>>(column)?.map(Time::from_micros));
        Ok(time(0)?.zip(time(1)?))
    }

    /// Adds every turn that the filter matches.
    pub async fn tally(&self, filter: &TurnFilter, tally: &mut Tally) -> Result<()> {
        let (from, to) = (filter.from.unwrap_or_default(), filter.to.unwrap_or(Time::from_micros(i64::MAX)));
        let by_time_alone = *filter == TurnFilter { from: filter.from, to: filter.to, ..TurnFilter::default() };
        if by_time_alone && !self.db.is_postgres() {
            return tally_in_bulk(&mut self.db.reader().await?, from, to, tally).await;
        }
        let query = match by_time_alone {
            true => sql!("SELECT body FROM digests WHERE started_at >= ? AND started_at < ?", from, to),
            false => sql!("SELECT d.body FROM digests d JOIN turns t ON t.key = d.turn_key WHERE t.listed = 1")
                .and(conditions(filter, self.db.is_postgres(), Key(0))),
        };
        let add = |row: super::db::Row| {
            tally.add(postcard::from_bytes(row.get(0)?)?);
            Ok(())
        };
        self.db.reader().await?.each(query, add).await
    }

    pub async fn labels(&self) -> Result<Labels> {
        let recent = "SELECT t.project, t.environment, t.user_id, d.body FROM turns t
            JOIN digests d ON d.turn_key = t.key ORDER BY t.key DESC LIMIT ?";
        let mut labels = Labels::default();
        for row in self.db.rows(sql!(recent, LABEL_TURNS)).await? {
            labels.project.extend(row.get::<Option<String>>(0)?);
            labels.environment.extend(row.get::<Option<String>>(1)?);
            labels.user.extend(row.get::<Option<String>>(2)?);
            let Digest { agents, models, tools, .. } = postcard::from_bytes(row.get(3)?)?;
            for (names, parts) in [(&mut labels.agent, agents), (&mut labels.model, models), (&mut labels.tool, tools)]
            {
                names.extend(parts.into_iter().map(|part| part.name));
            }
        }
        Ok(labels)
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

/// Fetches SQLite's digests joined end to end, since a row costs far more to pass on than to add up.
async fn tally_in_bulk(db: &mut Connection, from: Time, to: Time, tally: &mut Tally) -> Result<()> {
    let query = "SELECT MAX(turn_key), CAST(group_concat(body, '') AS BLOB) FROM (SELECT turn_key, body FROM digests
        WHERE turn_key > ? AND started_at >= ? AND started_at < ? ORDER BY turn_key LIMIT ?)";
    let mut last_key = 0;
    while let Some(row) = db.rows(sql!(query, last_key, from, to, DIGESTS_AT_ONCE)).await?.pop()
        && let Some(key) = row.get::<Option<i64>>(0)?
    {
        let mut bytes: &[u8] = row.get(1)?;
        while !bytes.is_empty() {
            let (digest, rest) = postcard::take_from_bytes(bytes)?;
            tally.add(digest);
            bytes = rest;
        }
        last_key = key;
    }
    Ok(())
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
