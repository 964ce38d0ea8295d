//! The filters that no index settles: a tool's arguments and results, and phrases.
//!
//! Invariant: a scan holds a connection for one short read at a time, and takes no lock that a writer needs.

use std::collections::HashSet;

use tokio::sync::Semaphore;
use trace::{
    Payload, ScanProgress, TurnFilter,
    condition::Check,
    step_values::{Answer, Sketch, StepFilter},
};

use super::{
    Key, Result, Store,
    conditions::{Conditions, turns_with, whole_word},
    db::{Connection, Sql, sql},
    record::Record,
    search::{self, Passage, Phrase, Searched},
};
use crate::memory::metered;

const SKETCHES_AT_ONCE: i64 = 4_096;
/// Scans take turns, so that the other cores and connections stay free for ingest and the pages.
static READING: Semaphore = Semaphore::const_new(1);

/// Is told how far a scan has come.
pub type Watcher<'a> = &'a (dyn Fn(ScanProgress) + Sync);

/// What a turn's spans must be read for.
#[derive(Default)]
pub(super) struct Scan {
    steps: Option<StepFilter>,
    /// The turns whose sketches leave the step filter open.
    unsure: HashSet<Key>,
    phrases: Vec<Phrase>,
    /// Each with the turns that have all its words, or `None` if any may hold it.
    absent_phrases: Vec<(Phrase, Option<HashSet<Key>>)>,
}

pub(super) fn may_scan(filter: &TurnFilter) -> bool {
    let is_about_text = |check: &Check| matches!(check, Check::Phrase(_) | Check::Without(_));
    filter.step_filter().is_some() || filter.conditions.iter().any(|condition| is_about_text(&condition.check))
}

impl Store {
    /// Narrows the conditions as far as sketches can.
    pub(super) async fn prepare_scan(&self, conditions: &mut Conditions<'_>) -> Result<Scan> {
        let mut scan = Scan { steps: conditions.filter.step_filter(), ..Scan::default() };
        if let Some(steps) = &scan.steps {
            let possible = self.by_sketches(steps).await?;
            scan.unsure =
                possible.iter().filter(|(_, answer)| *answer == Answer::ReadTheSpans).map(|(key, _)| *key).collect();
            conditions.keys = Some(possible.into_iter().map(|(key, _)| key).collect());
        }
        for condition in &conditions.filter.conditions {
            match (&condition.check, search::asked_words(&condition.value)) {
                (Check::Phrase(text), _) => scan.phrases.push(Phrase::new(text)),
                (Check::Without(text), words) if words.len() != 1 => {
                    scan.absent_phrases
                        .push((Phrase::new(text), with_all(&mut self.db.reader().await?, &words).await?));
                }
                _ => {}
            }
        }
        Ok(scan)
    }

    /// Fetches them joined end to end, since a row costs far more to pass on than to check.
    async fn by_sketches(&self, steps: &StepFilter) -> Result<Vec<(Key, Answer)>> {
        let query = "SELECT MAX(turn_key), string_agg(body, '') FROM
            (SELECT turn_key, body FROM sketches WHERE turn_key > ? ORDER BY turn_key LIMIT ?) AS batch";
        let mut possible = Vec::new();
        let mut last_key = 0;
        loop {
            let _turn = READING.acquire().await;
            let Some(row) = self.db.rows(sql!(query, last_key, SKETCHES_AT_ONCE)).await?.pop() else { break };
            let Some(key) = row.get::<Option<i64>>(0)? else { break };
            last_key = key;
            let mut bytes: &[u8] = row.get(1)?;
            while !bytes.is_empty() {
                let ((key, sketches), rest): ((i64, Vec<Sketch>), _) = postcard::take_from_bytes(bytes)?;
                possible
                    .extend(Some((Key(key), steps.by_sketches(&sketches))).filter(|(_, answer)| *answer != Answer::No));
                bytes = rest;
            }
        }
        Ok(possible)
    }

    /// Reads the candidates in turn until `is_enough` says so of a match. Returns the matches.
    pub(super) async fn read_through(
        &self,
        scan: &Scan,
        candidates: &[Key],
        watcher: Watcher<'_>,
        mut is_enough: impl FnMut(usize) -> bool,
    ) -> Result<Vec<Key>> {
        let mut found = Vec::new();
        for (at, &key) in candidates.iter().enumerate() {
            if scan.must_read(key) {
                watcher(ScanProgress {
                    read: at as u64,
                    candidates: candidates.len() as u64,
                    found: found.len() as u64,
                });
                let _turn = READING.acquire().await;
                match metered(scan.matches(&mut self.db.reader().await?, key)).await {
                    Ok(true) => {}
                    Err(error) if !error.is_damage() => return Err(error),
                    _ => continue,
                }
            }
            found.push(key);
            if is_enough(at) {
                break;
            }
        }
        Ok(found)
    }
}

async fn with_all(db: &mut Connection, words: &[String]) -> Result<Option<HashSet<Key>>> {
    let each = words.iter().map(|word| turns_with(db.is_postgres(), &whole_word(db, word), Key(0)));
    let Some(query) = each.reduce(|all: Sql, next| all.and(sql!("INTERSECT")).and(next)) else { return Ok(None) };
    db.rows(query).await?.iter().map(|row| Ok(Key(row.get(0)?))).collect::<Result<_>>().map(Some)
}

impl Scan {
    pub fn reads_spans(&self) -> bool {
        !self.unsure.is_empty() || !self.phrases.is_empty() || !self.absent_phrases.is_empty()
    }

    fn must_read(&self, key: Key) -> bool {
        let may_hold =
            |(_, turns): &(Phrase, Option<HashSet<Key>>)| turns.as_ref().is_none_or(|turns| turns.contains(&key));
        self.unsure.contains(&key) || !self.phrases.is_empty() || self.absent_phrases.iter().any(may_hold)
    }

    async fn matches(&self, db: &mut Connection, key: Key) -> Result<bool> {
        let steps = self.steps.as_ref().filter(|_| self.unsure.contains(&key));
        let reads_text = !self.phrases.is_empty() || !self.absent_phrases.is_empty();
        let mut unfound: Vec<&Phrase> = self.phrases.iter().collect();
        let mut calls = Vec::new();
        for row in
            db.rows(sql!("SELECT body FROM spans WHERE key >= ? AND key < ?", key.rows().start, key.rows().end)).await?
        {
            let record = Record::open(row.get(0)?)?;
            let (_, span) = record.span()?;
            let is_wanted_call = steps.is_some() && search::is_counted_call(&span);
            if !reads_text && !is_wanted_call {
                continue;
            }
            let payload: Payload = record.heavy::<Searched>(db).await?.into();
            let mut text = String::new();
            search::push_text(&span, &payload, &mut text);
            let text = Passage::new(text);
            if self.absent_phrases.iter().any(|(phrase, _)| phrase.is_in(&text)) {
                return Ok(false);
            }
            unfound.retain(|phrase| !phrase.is_in(&text));
            if is_wanted_call {
                calls.push((span, payload));
            } else if unfound.is_empty() && steps.is_none() && self.absent_phrases.is_empty() {
                break;
            }
        }
        let calls: Vec<_> = calls.iter().map(|(span, payload)| search::call_of(span, payload)).collect();
        Ok(unfound.is_empty() && steps.is_none_or(|steps| steps.matches(&calls)))
    }
}
