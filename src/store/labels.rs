//! The table of all that turns are filtered by: writing a turn's rows, and asking what values there are.

use trace::{Labels, Origin, Time, Turn, TurnState, hash, insights::Digest, labels::indexed_form};

use super::{
    Key, Result, Store,
    db::{Connection, Sql, sql},
    tables::LabelRecord,
};

pub(super) const PLAIN: i64 = 0;
pub(super) const FORK: i64 = 1;
pub(super) const TEST: i64 = 2;
/// These are columns of `turns`.
pub(super) const COLUMNS: [(&str, &str); 3] =
    [("project", "t.project"), ("environment", "t.environment"), ("user", "t.user_id")];
/// Says which agent a turn with a system prompt is of.
const PROMPT_OF: &str = "prompt_of";
/// An agent whose prompt was taken out on purpose stops being flagged after this long.
const PROMPT_MEMORY_MS: f64 = 7.0 * 86_400_000.0;
const MOST_SUGGESTIONS: i64 = 200;
const RECENT_TURNS: i64 = 2_000;

pub(super) fn kind_of(turn: &Turn) -> i64 {
    match (&turn.test_run, &turn.forked_from) {
        (Some(_), _) => TEST,
        (None, Some(_)) => FORK,
        (None, None) => PLAIN,
    }
}

/// A turn whose main model call has no system prompt.
pub struct Unprompted {
    pub turn_id: String,
    pub span_id: String,
    agent: String,
    started_at: Time,
}

/// What the turns of one agent have in common, as far as it can be told from a turn.
fn agent_of(turn: &Turn, state: &TurnState) -> Option<String> {
    let call = state.main_call().filter(|_| turn.origin != Origin::BuiltIn && turn.status.is_finished())?;
    let root_name = Some(&turn.name).filter(|_| !call.may_be_root() && !call.proxied);
    let name = call
        .agent
        .as_ref()
        .filter(|_| !call.proxied)
        .or(root_name)
        .or(call.gist.tools.as_ref())
        .or(turn.conversation_id.as_ref())?;
    let parts = [turn.project.as_ref(), Some(name), call.gist.tools.as_ref()];
    Some(format!("{:x}", hash::of(parts.map(|part| part.map_or("", String::as_str)))))
}

pub(super) fn unprompted(turn: &Turn, state: &TurnState) -> Option<Unprompted> {
    let call = state.main_call().filter(|call| call.gist.prompt.is_none() && !call.gist.had_prompt)?;
    Some(Unprompted {
        turn_id: turn.id.clone(),
        span_id: call.id.clone(),
        agent: agent_of(turn, state)?,
        started_at: turn.started_at,
    })
}

pub(super) fn rows(key: Key, turn: &Turn, state: &TurnState, digest: &Digest) -> Vec<LabelRecord> {
    let has_prompt = state.main_call().is_some_and(|call| call.gist.prompt.is_some());
    let agent = agent_of(turn, state).filter(|_| has_prompt && turn.test_run.is_none());
    let mut labels = digest.all_labels();
    labels.retain(|(name, _)| COLUMNS.iter().all(|(column, _)| column != name));
    labels.extend(agent.as_deref().map(|agent| (PROMPT_OF.into(), agent)));
    for (name, is_so) in [
        ("stale", turn.stale),
        ("simulated", turn.simulated),
        ("looping", !digest.repeated.is_empty()),
        ("score", !digest.scores.is_empty()),
    ] {
        if is_so {
            labels.push((name.into(), ""));
        }
    }
    let row = |(name, text): (String, &str)| LabelRecord {
        name: indexed_form(&name),
        text: indexed_form(text),
        started_at: turn.started_at,
        turn_key: key,
        kind: kind_of(turn),
        number: text.trim().parse().ok().filter(|number: &f64| number.is_finite()),
    };
    labels.into_iter().map(row).collect()
}

/// Those whose agent had a system prompt shortly before.
pub(super) async fn that_lost_prompts(db: &mut Connection, mut turns: Vec<Unprompted>) -> Result<Vec<Unprompted>> {
    let had_one = |agent: &str, from: Time, to: Time| {
        sql!(
            "SELECT turn_key FROM labels WHERE name = ? AND text = ? AND started_at >= ? AND started_at <= ? LIMIT 1",
            PROMPT_OF,
            agent,
            from,
            to
        )
    };
    turns.sort_by(|one, other| one.agent.cmp(&other.agent));
    let mut lost = Vec::new();
    let mut ever = (String::new(), false);
    for turn in turns {
        // Most agents without a prompt never had one, which one question settles for all their turns.
        if ever.0 != turn.agent {
            ever = (
                turn.agent.clone(),
                db.number(had_one(&turn.agent, Time::default(), Time::from_micros(i64::MAX))).await?.is_some(),
            );
        }
        if ever.1
            && db
                .number(had_one(&turn.agent, turn.started_at.plus_ms(-PROMPT_MEMORY_MS), turn.started_at))
                .await?
                .is_some()
        {
            lost.push(turn);
        }
    }
    Ok(lost)
}

impl Store {
    pub async fn labels(&self) -> Result<Labels> {
        let mut db = self.db.reader().await?;
        let recent = |columns: &'static str| {
            let turns = sql!("SELECT").and(sql!(columns)).and(sql!("FROM turns WHERE test_run IS NULL"));
            turns.and(match self.project.as_deref() {
                Some(name) => sql!("AND project = ? ORDER BY started_at DESC LIMIT ?", name, RECENT_TURNS),
                None => sql!("ORDER BY key DESC LIMIT ?", RECENT_TURNS),
            })
        };
        let mut labels =
            if self.project.is_some() { labels_of(&mut db, recent("key")).await? } else { all_labels(&mut db).await? };
        for row in db.rows(recent("project, environment, user_id")).await? {
            for (column, (name, _)) in COLUMNS.into_iter().enumerate() {
                labels.entry(name.into()).or_default().extend(row.get::<Option<String>>(column)?);
            }
        }
        labels.retain(|_, values| !values.is_empty());
        Ok(labels)
    }

    /// The id of the earliest turn that has this label, and how many have it. Forks and tests do not count.
    pub async fn first_with_label(&self, name: &str, text: &str) -> Result<Option<(String, u64)>> {
        let with_label = || {
            sql!(
                "FROM labels l JOIN turns t ON t.key = l.turn_key WHERE l.name = ? AND l.text = ?",
                name,
                indexed_form(text)
            )
            .and(self.own_rows())
        };
        let mut db = self.db.reader().await?;
        let count =
            db.number(sql!("SELECT COUNT(*)").and(with_label()).and(sql!("AND l.kind = ?", PLAIN))).await?.unwrap_or(0);
        let order =
            if count > 0 { "AND l.kind = 0 ORDER BY l.started_at LIMIT 1" } else { "ORDER BY l.started_at LIMIT 1" };
        let first = db.rows(sql!("SELECT t.id").and(with_label()).and(sql!(order))).await?;
        first.first().map(|row| Ok((row.get(0)?, count as u64))).transpose()
    }
}

/// Each step of these queries jumps to the next name or value, so their cost does not grow with the turns.
async fn all_labels(db: &mut Connection) -> Result<Labels> {
    let names = "WITH RECURSIVE found (name, count) AS (SELECT MIN(name), 1 FROM labels
            UNION ALL SELECT (SELECT MIN(name) FROM labels WHERE name > found.name), count + 1 FROM found
            WHERE name IS NOT NULL AND count < ?) SELECT name FROM found WHERE name IS NOT NULL";
    let values = "WITH RECURSIVE found (text, count) AS (SELECT MAX(text), 1 FROM labels WHERE name = ?
            UNION ALL SELECT (SELECT MAX(text) FROM labels WHERE name = ? AND text < found.text), count + 1 FROM found
            WHERE text IS NOT NULL AND count < ?) SELECT text FROM found WHERE text IS NOT NULL";

    let mut labels = Labels::new();
    for row in db.rows(sql!(names, 2 * MOST_SUGGESTIONS)).await? {
        let name: &str = row.get(0)?;
        if trace::condition::is_label(name) {
            let found = db.rows(sql!(values, name, name, MOST_SUGGESTIONS)).await?;
            labels.insert(name.into(), found.iter().map(|row| row.get(0)).collect::<Result<_>>()?);
        }
    }
    Ok(labels)
}

async fn labels_of(db: &mut Connection, turn_keys: Sql) -> Result<Labels> {
    let mut labels = Labels::new();
    for row in db
        .rows(sql!("SELECT DISTINCT name, text FROM labels WHERE turn_key IN (").and(turn_keys).and(sql!(")")))
        .await?
    {
        if trace::condition::is_label(row.get(0)?) {
            let values = labels.entry(row.get(0)?).or_default();
            values.insert(row.get(1)?);
            if values.len() as i64 > MOST_SUGGESTIONS {
                values.pop_first();
            }
        }
    }
    Ok(labels)
}
