//! A filter as SQL.

use trace::TurnFilter;

use super::{
    Key, Result,
    db::{Connection, Sql, sql},
    index::facet,
    search,
};

/// Beyond this many, looking each word up costs more than it saves.
const MOST_COMPLETIONS: i64 = 128;

pub struct Conditions<'a> {
    filter: &'a TurnFilter,
    postgres: bool,
    /// One for each searched word, in the database's own query syntax.
    terms: Vec<String>,
}

impl<'a> Conditions<'a> {
    pub async fn of(db: &mut Connection, filter: &'a TurnFilter) -> Result<Self> {
        let (postgres, mut terms) = (db.is_postgres(), Vec::new());
        // A word holds only letters, digits and emoji, so it cannot leave its quotes.
        for word in search::asked_words(filter.q.as_deref().unwrap_or_default()) {
            terms.push(match (postgres, search::is_prefix(&word)) {
                (true, true) => format!("'{word}':*"),
                (true, false) => format!("'{word}'"),
                (false, true) => completions(db, &word).await?.unwrap_or_else(|| format!("\"{word}\"*")),
                (false, false) => format!("\"{word}\""),
            });
        }
        Ok(Self { filter, postgres, terms })
    }

    /// `AND …` clauses over `turns t`. Words are looked for from the turn `first` on.
    pub fn sql(&self, first: Key) -> Sql {
        let (&Self { filter, postgres, ref terms }, mut sql) = (self, Sql::default());
        if let Some(id) = &filter.turn {
            sql = sql.and(sql!("AND t.key =")).and(super::links::key_of(id));
        }
        for (clause, value) in [
            ("AND t.project = ?", filter.project.as_deref()),
            ("AND t.environment = ?", filter.environment.as_deref()),
            ("AND t.status = ?", filter.status.map(|status| status.as_str())),
        ] {
            if let Some(value) = value {
                sql = sql.and(sql!(clause, value));
            }
        }
        for (clause, id, aliases) in [
            ("AND t.conversation_id IN", &filter.conversation, &filter.conversation_aliases),
            ("AND t.user_id IN", &filter.user, &filter.user_aliases),
        ] {
            if let Some(id) = id {
                sql = sql.and(sql!(clause)).list([id].into_iter().chain(aliases).map(Into::into));
            }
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
            let id = query.trim();
            let by_id = || sql!("SELECT key FROM turns WHERE id = ? OR conversation_id = ?)", id, id);
            for term in terms {
                sql = sql.and(sql!("AND t.key IN (")).and(sql!(matches, term, first.row(0))).and(by_id());
            }
            if terms.is_empty() {
                sql = sql.and(sql!("AND t.key IN (")).and(by_id());
            }
        }
        sql
    }
}

/// The indexed words that start with `prefix`, as alternatives. FTS5 can skip to a whole word's newest entries, but
/// reads every entry of a prefix.
async fn completions(db: &mut Connection, prefix: &str) -> Result<Option<String>> {
    let query = "WITH RECURSIVE found (word) AS (
            SELECT (SELECT term FROM search_words WHERE term >= ? AND term <= ? LIMIT 1)
            UNION ALL SELECT (SELECT term FROM search_words WHERE term >= word || ' ' AND term <= ? LIMIT 1)
            FROM found WHERE word IS NOT NULL LIMIT ?)
        SELECT group_concat('\"' || word || '\"', ' OR ') FROM found HAVING COUNT(word) < COUNT(*)";
    let last = format!("{prefix}{}", char::MAX);
    let rows = db.rows(sql!(query, prefix, &last, &last, MOST_COMPLETIONS)).await?;
    rows.first().map_or(Ok(None), |row| row.get(0))
}
