//! Conversations, which are only the turns that share an id.

use std::collections::{BTreeSet, HashMap, HashSet};

use trace::{ConversationEntry, Time};

use super::{Result, Store, db::sql, read};

impl Store {
    /// The number of turns of each.
    pub async fn conversation_sizes(&self, ids: &[String]) -> Result<HashMap<String, u64>> {
        let select = "SELECT conversation_id, project, COUNT(*) FROM turns WHERE listed = 1 AND conversation_id IN";
        let ids = BTreeSet::from_iter(ids).into_iter().map(Into::into).collect();
        let mut sizes = HashMap::new();
        for row in self.db.reader().await?.rows_in(select, ids, "GROUP BY conversation_id, project").await? {
            if self.reaches(row.get(1)?) {
                *sizes.entry(row.get(0)?).or_default() += row.get::<i64>(2)? as u64;
            }
        }
        Ok(sizes)
    }

    /// Those that had a turn most recently, of one project or of all.
    pub async fn recent_conversations(&self, project: Option<&str>, most: usize) -> Result<Vec<ConversationEntry>> {
        const TURNS_AT_ONCE: i64 = 1_000;
        let project = project.or(self.project.as_deref());
        if !self.reaches(project) {
            return Ok(Vec::new());
        }
        let mut db = self.db.reader().await?;
        let mut seen = HashSet::new();
        let mut latest: Vec<(String, Time)> = Vec::new();
        let mut before = (i64::MAX, 0);
        while latest.len() < most {
            let select = "SELECT conversation_id, started_at, key FROM turns
                WHERE listed = 1 AND conversation_id IS NOT NULL AND test_run IS NULL AND (started_at, key) < (?, ?)";
            let of_project = project.map(|name| sql!("AND project = ?", name)).unwrap_or_default();
            let rows = db
                .rows(
                    sql!(select, before.0, before.1)
                        .and(of_project)
                        .and(sql!("ORDER BY started_at DESC, key DESC LIMIT ?", TURNS_AT_ONCE)),
                )
                .await?;
            if rows.is_empty() {
                break;
            }
            for row in rows {
                before = (row.get(1)?, row.get(2)?);
                if seen.insert(row.get::<String>(0)?) {
                    latest.push((row.get(0)?, Time::from_micros(before.0)));
                }
            }
        }
        let mut entries = Vec::new();
        for (id, last_at) in latest.into_iter().take(most) {
            let of_conversation =
                || sql!("FROM turns WHERE conversation_id = ? AND listed = 1", &id).and(self.own_rows());
            let first =
                sql!("SELECT body, (SELECT COUNT(*)").and(of_conversation()).and(sql!(")")).and(of_conversation());
            if let Some(row) = db.rows(first.and(sql!("ORDER BY started_at LIMIT 1"))).await?.first()
                && let Ok((_, turn)) = read::turn_body(row, 0)
            {
                let agent = turn.agents.first().or(turn.project.as_ref()).cloned();
                entries.push(ConversationEntry {
                    id,
                    title: turn.title().into(),
                    agent,
                    turns: row.get::<i64>(1)? as u64,
                    last_at,
                });
            }
        }
        Ok(entries)
    }
}
