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

/// `AND …` clauses over `turns t`.
fn conditions(filter: &TurnFilter, postgres: bool) -> Sql {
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
            true => "SELECT key >> 24 FROM search WHERE words @@ CAST(? AS tsquery) UNION ALL",
            false => "SELECT rowid >> 24 FROM search WHERE search MATCH ? UNION ALL",
        };
        let (terms, id) = (search::terms(query, postgres), query.trim());
        let by_id = || sql!("SELECT key FROM turns WHERE id = ? OR conversation_id = ?)", id, id);
        for term in &terms {
            sql = sql.and(sql!("AND t.key IN (")).and(sql!(matches, term)).and(by_id());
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
        let mut query = sql!("SELECT t.key, t.body,").and(sql!(column)).and(sql!("FROM turns t WHERE t.listed = 1"));
        query = query.and(conditions(filter, self.db.is_postgres()));
        if let Some(cursor) = &filter.cursor {
            let parsed = cursor.split_once('_').and_then(|(a, b)| a.parse::<i64>().ok().zip(b.parse::<i64>().ok()));
            let (value, key) = parsed.ok_or(StoreError::BadCursor)?;
            query = query.and(sql!("AND (")).and(sql!(column)).and(sql!(", t.key) < (?, ?)", value, key));
        }
        query = query.and(sql!("ORDER BY")).and(sql!(column)).and(sql!("DESC, t.key DESC LIMIT ?", limit as i64 + 1));

        let mut db = self.db.reader().await?;
        let rows = db.rows(query).await?;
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
        let query = match by_time_alone {
            true => sql!("SELECT body FROM digests WHERE started_at >= ? AND started_at < ?", from, to),
            false => sql!("SELECT d.body FROM digests d JOIN turns t ON t.key = d.turn_key WHERE t.listed = 1")
                .and(conditions(filter, self.db.is_postgres())),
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
