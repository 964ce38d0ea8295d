//! Finds the turns of one commit that are the same turn, as the proxy saw it and as its program told of it.

use std::{
    collections::{HashMap, HashSet},
    num::NonZeroUsize,
};

use lru::LruCache;
use trace::{Origin, SpanUpdate, Time};

use super::jobs::Job;
use crate::store::{Link, Linked, StoreError, Writing};

/// A program's spans may overtake the proxy's by a moment.
const SIGHTINGS_KEPT: NonZeroUsize = NonZeroUsize::new(2_048).expect("it is not zero");
/// Some servers number their replies and calls, and start again in each conversation.
const SHORTEST_UNIQUE_ID: usize = 16;
const SAME_CLOCK_MS: f64 = 100.0;
const OTHER_CLOCK_MS: f64 = 300_000.0;

/// A span from a program's own instrumentation that names a provider's id.
#[derive(Clone)]
struct Sighting {
    turn_id: String,
    start: Time,
    end: Time,
}

/// Two turns that are one, if all that is needed of them holds once they are loaded.
pub struct Join {
    pub proxied: String,
    pub other: String,
    /// The spans agree in time, and not only in an id. A fork repeats the ids of its original.
    pub is_simultaneous: bool,
}

#[derive(Default)]
pub struct Plan {
    pub joins: Vec<Join>,
    /// Provider ids to store: the link's name, its turn, and its time.
    pub links: Vec<(String, String, Time)>,
    /// The turns that some update reached by another of their ids.
    pub reached_by_link: HashSet<String>,
}

pub struct Joiner(LruCache<String, Sighting>);

impl Sighting {
    fn of(update: &SpanUpdate, now: Time) -> Self {
        let start = update.started_at.or(update.ended_at).unwrap_or(now);
        Self { turn_id: update.turn_id.clone(), start, end: update.ended_at.unwrap_or(now) }
    }

    /// With how far apart they began.
    fn join(&self, id: &str, seen: &Linked) -> Option<(u64, Join)> {
        let apart_ms = self.start.ms_since(seen.at).max(seen.at.ms_since(self.end));
        let is_simultaneous = apart_ms <= SAME_CLOCK_MS;
        if !is_simultaneous && (id.len() < SHORTEST_UNIQUE_ID || apart_ms > OTHER_CLOCK_MS) {
            return None;
        }
        let join = Join { proxied: seen.turn_id.clone(), other: self.turn_id.clone(), is_simultaneous };
        Some((self.start.micros().abs_diff(seen.at.micros()), join))
    }
}

fn is_proxied(update: &SpanUpdate) -> bool {
    update.proxied == Some(true)
}

impl Joiner {
    pub fn new() -> Self {
        Self(LruCache::new(SIGHTINGS_KEPT))
    }

    /// Also gives each job the present id of its turns.
    pub async fn plan(&mut self, writing: &mut Writing, jobs: &mut [Job], now: Time) -> Result<Plan, StoreError> {
        let linked = writing.linked(link_names(jobs)).await?;
        let mut plan = Plan::default();
        let present_id = |id: &str| Some(linked.get(&Link::Turn(id).name())?.first()?.turn_id.clone());
        if !linked.is_empty() {
            for id in jobs.iter_mut().flat_map(Job::turn_ids_mut) {
                if let Some(present) = present_id(id) {
                    plan.reached_by_link.insert(present.clone());
                    *id = present;
                }
            }
        }

        let updates = || jobs.iter().filter(|job| job.origin() != Some(Origin::File)).flat_map(Job::updates);
        for update in updates().filter(|update| !is_proxied(update) && !update.provider_ids.is_empty()) {
            let sighting = Sighting::of(update, now);
            plan.joins.extend(nearest(&sighting, &update.provider_ids, &linked));
            update.provider_ids.iter().for_each(|id| drop(self.0.put(id.clone(), sighting.clone())));
        }
        for update in updates().filter(|update| is_proxied(update)) {
            for id in &update.provider_ids {
                let seen = Linked { turn_id: update.turn_id.clone(), at: update.started_at.unwrap_or(now) };
                plan.joins.extend(self.0.peek(id).and_then(|sighting| sighting.join(id, &seen)).map(|(_, join)| join));
                plan.links.push((Link::Provider(id).name(), seen.turn_id, seen.at));
            }
        }
        for update in jobs.iter().flat_map(Job::updates) {
            let others = update.same_turn_as.iter().map(|id| present_id(id).unwrap_or_else(|| id.clone()));
            plan.joins.extend(others.map(|other| Join {
                proxied: update.turn_id.clone(),
                other,
                is_simultaneous: true,
            }));
        }
        plan.joins.retain(|join| join.proxied != join.other);
        Ok(plan)
    }
}

fn link_names(jobs: &[Job]) -> Vec<String> {
    let updates = || jobs.iter().flat_map(Job::updates);
    let other_ids = updates().flat_map(|update| &update.same_turn_as).map(String::as_str);
    let turn_ids: HashSet<&str> = jobs.iter().flat_map(Job::turn_ids).chain(other_ids).collect();
    let provider_ids = updates().filter(|update| !is_proxied(update)).flat_map(|update| &update.provider_ids);
    turn_ids.into_iter().map(Link::Turn).chain(provider_ids.map(|id| Link::Provider(id))).map(Link::name).collect()
}

fn nearest(sighting: &Sighting, ids: &[String], linked: &HashMap<String, Vec<Linked>>) -> Option<Join> {
    if linked.is_empty() {
        return None;
    }
    let seen = ids.iter().filter_map(|id| Some((id, linked.get(&Link::Provider(id).name())?)));
    let joins = seen.flat_map(|(id, seen)| seen.iter().filter_map(|seen| sighting.join(id, seen)));
    joins.min_by_key(|(apart, join)| (!join.is_simultaneous, *apart)).map(|(_, join)| join)
}
