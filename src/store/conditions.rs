//! A filter as SQL.

use trace::{
    Sort, TurnFilter,
    condition::{Check, Test},
    labels::indexed_form,
};

use super::{
    Key, Result, Store,
    db::{Connection, Sql, sql},
    labels::{self, FORK, PLAIN, TEST},
    search,
};

/// Beyond this many, looking each word up costs more than it saves.
const MOST_COMPLETIONS: i64 = 128;
/// The labels that most turns share, and so narrow a list the least.
const BROAD_LABELS: [&str; 5] = ["release", "prompt", "tool", "model", "agent"];

#[derive(Clone)]
pub struct Conditions<'a> {
    pub filter: &'a TurnFilter,
    postgres: bool,
    /// One for each searched word, in the database's own query syntax.
    pub terms: Vec<String>,
    /// The same for the words of phrases, and for those that a turn must lack.
    phrase_terms: Vec<String>,
    absent_terms: Vec<String>,
    /// The only turns that can match, once a scan has found them.
    pub keys: Option<Vec<Key>>,
}

/// A word holds only letters, digits and emoji, so it cannot leave its quotes.
pub(super) fn whole_word(db: &Connection, word: &str) -> String {
    if db.is_postgres() { format!("'{word}'") } else { format!("\"{word}\"") }
}

async fn term(db: &mut Connection, word: &str) -> Result<String> {
    Ok(match (search::is_prefix(word), db.is_postgres()) {
        (false, _) => whole_word(db, word),
        (true, true) => format!("'{word}':*"),
        (true, false) => completions(db, word).await?.unwrap_or_else(|| format!("\"{word}\"*")),
    })
}

/// The keys of the turns that have the term, from the turn `first` on.
pub(super) fn turns_with(is_postgres: bool, term: &str, first: Key) -> Sql {
    let select = match is_postgres {
        true => "SELECT key >> 24 FROM search WHERE words @@ CAST(? AS tsquery) AND key >= ?",
        false => "SELECT rowid >> 24 FROM search WHERE search MATCH ? AND rowid >= ?",
    };
    sql!(select, term, first.row(0))
}

/// The kinds of turn that a filter takes, as `digests` and `labels` number them.
pub(super) fn kinds(filter: &TurnFilter) -> Sql {
    let taken = [(PLAIN, true), (FORK, filter.forks != Some(false)), (TEST, filter.takes_tests())];
    Sql::default().list(taken.into_iter().filter(|(_, is_taken)| *is_taken).map(|(kind, _)| kind.into()))
}

impl<'a> Conditions<'a> {
    pub async fn of(db: &mut Connection, filter: &'a TurnFilter) -> Result<Self> {
        let mut it = Self {
            filter,
            postgres: db.is_postgres(),
            terms: Vec::new(),
            phrase_terms: Vec::new(),
            absent_terms: Vec::new(),
            keys: None,
        };
        for word in search::asked_words(filter.q.as_deref().unwrap_or_default()) {
            it.terms.push(term(db, &word).await?);
        }
        for condition in &filter.conditions {
            match (&condition.check, search::asked_words(&condition.value).as_slice()) {
                (Check::Phrase(_), words) => it.phrase_terms.extend(words.iter().map(|word| whole_word(db, word))),
                (Check::Without(_), [word]) => it.absent_terms.push(term(db, word).await?),
                _ => {}
            }
        }
        Ok(it)
    }

    /// Whether something other than a label leads to few turns.
    fn is_narrow(&self) -> bool {
        let TurnFilter { q, turn, conversation, user, run, ids, .. } = self.filter;
        [q, turn, conversation, user, run].iter().any(|it| it.is_some())
            || !ids.is_empty()
            || self.keys.is_some()
            || !self.phrase_terms.is_empty()
    }

    /// The position of the condition whose label's rows, which lie in order of time, are walked instead of all turns.
    fn leading_label(&self) -> Option<usize> {
        if self.is_narrow() || self.filter.sort.unwrap_or_default() != Sort::Time {
            return None;
        }
        let exact = self.filter.conditions.iter().enumerate().filter_map(|(at, condition)| match &condition.check {
            Check::Label { name, test: Test::Is(_) } => Some((BROAD_LABELS.iter().position(|broad| broad == name), at)),
            _ => None,
        });
        exact.min().map(|(_, at)| at)
    }

    /// The columns of a turn's start and key, in the table that leads.
    pub fn order_columns(&self) -> [&'static str; 2] {
        if self.leading_label().is_some() { ["l.started_at", "l.turn_key"] } else { ["t.started_at", "t.key"] }
    }

    /// Whether the filter has no more to it than one label, the kinds of turn and a range of time.
    pub fn is_label_alone(&self) -> bool {
        let filter = self.filter;
        let rest = TurnFilter { conditions: filter.conditions.clone(), ..without_narrowing(filter) };
        self.leading_label().is_some() && filter.conditions.len() == 1 && *filter == rest
    }

    /// `FROM … WHERE …` for counting, which has only the [`Self::order_columns`].
    pub fn counted_rows(&self) -> Sql {
        if !self.is_label_alone() {
            return self.rows(Key(0));
        }
        sql!("FROM labels l WHERE")
            .and(label_test(&self.filter.conditions[0].check))
            .and(sql!("AND l.kind IN"))
            .and(kinds(self.filter))
            .and(self.time_range())
    }

    /// `FROM … WHERE …`, with the turn as `t`. Words are looked for from the turn `first` on.
    pub fn rows(&self, first: Key) -> Sql {
        let filter = self.filter;
        let leading = self.leading_label();
        let mut sql = match leading {
            Some(at) => sql!("FROM labels l CROSS JOIN turns t WHERE t.key = l.turn_key AND")
                .and(label_test(&filter.conditions[at].check)),
            None => sql!("FROM turns t WHERE t.listed = 1"),
        };
        sql = sql.and(self.columns()).and(self.time_range()).and(self.words(first));
        let asks_each_turn = leading.is_some() || self.is_narrow();
        let looping = filter.looping.map(|is_so| if is_so { Check::Has } else { Check::Lacks }("looping".into()));
        let others =
            filter.conditions.iter().enumerate().filter(|(at, _)| Some(*at) != leading).map(|(_, it)| &it.check);
        for check in others.chain(&looping) {
            sql = sql.and(clause(check, asks_each_turn));
        }
        if let Some(keys) = &self.keys {
            let list = keys.iter().map(|key| key.0.to_string()).collect::<Vec<_>>().join(",");
            sql = sql.and(match self.postgres {
                true => sql!("AND t.key IN (SELECT unnest(CAST(string_to_array(?, ',') AS BIGINT[])))", list),
                false => sql!("AND t.key IN (SELECT value FROM json_each(?))", format!("[{list}]")),
            });
        }
        sql
    }

    fn time_range(&self) -> Sql {
        let mut sql = Sql::default();
        for (comparison, time) in [(">= ?", self.filter.from), ("< ?", self.filter.to)] {
            if let Some(time) = time {
                sql = sql.and(sql!("AND")).and(sql!(self.order_columns()[0])).and(sql!(comparison, time));
            }
        }
        sql
    }

    fn columns(&self) -> Sql {
        let filter = self.filter;
        let mut sql = Sql::default();
        if let Some(id) = &filter.turn {
            sql = sql.and(sql!("AND t.key =")).and(super::links::key_of(id));
        }
        if !filter.ids.is_empty() {
            sql = sql.and(sql!("AND t.id IN")).list(filter.ids.iter().map(Into::into));
        }
        // A project may hold nearly all turns, so its index leads only where no other would.
        let has_better_index =
            self.is_narrow() || filter.status.is_some() || filter.sort.unwrap_or_default() != Sort::Time;
        let by_project = if has_better_index { "AND t.project || '' = ?" } else { "AND t.project = ?" };
        for (clause, value) in [
            (by_project, filter.project.as_deref()),
            ("AND t.environment = ?", filter.environment.as_deref()),
            ("AND t.status = ?", filter.status.map(|status| status.as_str())),
            ("AND t.test_run = ?", filter.run.as_deref()),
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
        for (clause, applies) in [
            ("AND t.error_count > 0", filter.failed == Some(true)),
            ("AND t.error_count = 0", filter.failed == Some(false)),
            ("AND t.test_run IS NULL", !filter.takes_tests()),
            ("AND (t.forked_from IS NULL OR t.test_run IS NOT NULL)", filter.forks == Some(false)),
        ] {
            if applies {
                sql = sql.and(sql!(clause));
            }
        }
        sql
    }

    fn words(&self, first: Key) -> Sql {
        let mut sql = Sql::default();
        let with = |term: &str| turns_with(self.postgres, term, first);
        if let Some(id) = self.filter.q.as_deref().map(str::trim) {
            let by_id = || sql!("SELECT key FROM turns WHERE id = ? OR conversation_id = ?)", id, id);
            for term in &self.terms {
                sql = sql.and(sql!("AND t.key IN (")).and(with(term)).and(sql!("UNION ALL")).and(by_id());
            }
            if self.terms.is_empty() {
                sql = sql.and(sql!("AND t.key IN (")).and(by_id());
            }
        }
        for (start, terms) in [("AND t.key IN (", &self.phrase_terms), ("AND t.key NOT IN (", &self.absent_terms)] {
            for term in terms {
                sql = sql.and(sql!(start)).and(with(term)).and(sql!(")"));
            }
        }
        sql
    }
}

impl Store {
    /// The filter within this store's project. `None` if it asks for another.
    pub(super) fn narrowed(&self, filter: &TurnFilter) -> Option<TurnFilter> {
        let project = filter.project.clone().or(self.project.as_deref().map(Into::into));
        self.reaches(project.as_deref()).then(|| TurnFilter { project, ..filter.clone() })
    }
}

/// The part of a filter that says nothing about a turn but its kind and its time.
pub(super) fn without_narrowing(filter: &TurnFilter) -> TurnFilter {
    let TurnFilter { forks, tests, from, to, sort, limit, cursor, ignored, .. } = filter.clone();
    TurnFilter { forks, tests, from, to, sort, limit, cursor, ignored, ..TurnFilter::default() }
}

/// Over `labels`, with no table named.
fn label_test(check: &Check) -> Sql {
    match check {
        Check::Label { name, test: Test::Is(text) } => {
            sql!("name = ? AND text = ?", indexed_form(name), indexed_form(text))
        }
        Check::Label { name, test: Test::Compares(comparison, limit) } => {
            sql!("name = ? AND number", indexed_form(name)).and(sql!(comparison.sign())).and(sql!("?", *limit))
        }
        Check::Has(name) | Check::Lacks(name) => sql!("name = ?", indexed_form(name)),
        _ => Sql::default(),
    }
}

/// Where few turns are left, each is asked for its labels. Otherwise the label is asked for its turns.
fn clause(check: &Check, asks_each_turn: bool) -> Sql {
    let column = |name: &str| labels::COLUMNS.iter().find(|(label, _)| *label == name).map(|(_, column)| *column);
    let figure = |column: &'static str, scale: f64, test: &Test| match test {
        Test::Compares(comparison, limit) => sql!("AND")
            .and(sql!(column))
            .and(sql!(">= 0 AND"))
            .and(sql!(column))
            .and(sql!(comparison.sign()))
            .and(sql!("?", (limit * scale).round() as i64)),
        Test::Is(_) => Sql::default(),
    };
    let labelled = |start: &'static str| sql!(start).and(label_test(check)).and(sql!(")"));
    match check {
        Check::Has(name) if let Some(column) = column(name) => sql!("AND").and(sql!(column)).and(sql!("IS NOT NULL")),
        Check::Lacks(name) if let Some(column) = column(name) => sql!("AND").and(sql!(column)).and(sql!("IS NULL")),
        Check::Lacks(_) => labelled("AND NOT EXISTS (SELECT 1 FROM labels WHERE turn_key = t.key AND"),
        Check::Label { test: Test::Is(_), .. } if asks_each_turn => {
            labelled("AND EXISTS (SELECT 1 FROM labels WHERE started_at = t.started_at AND turn_key = t.key AND")
        }
        Check::Label { .. } | Check::Has(_) if asks_each_turn => {
            labelled("AND EXISTS (SELECT 1 FROM labels WHERE turn_key = t.key AND")
        }
        Check::Label { .. } | Check::Has(_) => labelled("AND t.key IN (SELECT turn_key FROM labels WHERE"),
        Check::DurationMs(test) => figure("t.duration_us", 1e3, test),
        Check::CostUsd(test) => figure("t.cost_nano_usd", 1e9, test),
        Check::Step(_) | Check::Phrase(_) | Check::Without(_) => Sql::default(),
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
