//! Finds the turns of one commit that are the same turn, as the proxy saw it and as its program told of it.

use std::{
    collections::{HashMap, HashSet},
    num::NonZeroUsize,
    sync::Arc,
};

use lru::LruCache;
use trace::{Origin, SpanUpdate, Time, keys::Caller};

use super::jobs::Queued;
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
    caller: Arc<Caller>,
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
    /// Both turns must be within its reach.
    pub caller: Arc<Caller>,
}

/// A provider's id to store.
pub struct ProviderLink {
    pub name: String,
    pub turn_id: String,
    pub at: Time,
    pub caller: Arc<Caller>,
}

#[derive(Default)]
pub struct Plan {
    pub joins: Vec<Join>,
    pub links: Vec<ProviderLink>,
    /// The turns that some update reached by another of their ids.
    pub reached_by_link: HashSet<String>,
}

pub struct Joiner(LruCache<String, Sighting>);

impl Sighting {
    fn of(update: &SpanUpdate, caller: &Arc<Caller>, now: Time) -> Self {
        let start = update.started_at.or(update.ended_at).unwrap_or(now);
        Self { caller: caller.clone(), turn_id: update.turn_id.clone(), start, end: update.ended_at.unwrap_or(now) }
    }

    /// With how far apart they began.
    fn join(&self, id: &str, seen: &Linked) -> Option<(u64, Join)> {
        let apart_ms = self.start.ms_since(seen.at).max(seen.at.ms_since(self.end));
        let is_simultaneous = apart_ms <= SAME_CLOCK_MS;
        if !is_simultaneous && (id.len() < SHORTEST_UNIQUE_ID || apart_ms > OTHER_CLOCK_MS) {
            return None;
        }
        let join = Join {
            proxied: seen.turn_id.clone(),
            other: self.turn_id.clone(),
            is_simultaneous,
            caller: self.caller.clone(),
        };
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
    pub async fn plan(&mut self, writing: &mut Writing, jobs: &mut [Queued], now: Time) -> Result<Plan, StoreError> {
        let linked = writing.linked(link_names(jobs)).await?;
        let mut plan = Plan::default();
        let present_id = |id: &str| Some(linked.get(&Link::Turn(id).name())?.first()?.turn_id.clone());
        if !linked.is_empty() {
            for id in jobs.iter_mut().flat_map(|queued| queued.job.turn_ids_mut()) {
                if let Some(present) = present_id(id) {
                    plan.reached_by_link.insert(present.clone());
                    *id = present;
                }
            }
        }

        let updates = || jobs.iter().filter(|queued| queued.job.origin() != Some(Origin::File)).flat_map(with_caller);
        for (update, caller) in updates().filter(|(update, _)| !is_proxied(update) && !update.provider_ids.is_empty()) {
            let sighting = Sighting::of(update, caller, now);
            plan.joins.extend(nearest(&sighting, &update.provider_ids, &linked));
            update.provider_ids.iter().for_each(|id| drop(self.0.put(id.clone(), sighting.clone())));
        }
        for (update, caller) in updates().filter(|(update, _)| is_proxied(update)) {
            for id in &update.provider_ids {
                let seen = Linked { turn_id: update.turn_id.clone(), at: update.started_at.unwrap_or(now) };
                let join = self.0.peek(id).and_then(|sighting| sighting.join(id, &seen)).map(|(_, join)| join);
                // Of the two senders, it is the one with a project that limits the join.
                plan.joins.extend(
                    join.map(
                        |join| if caller.project.is_some() { Join { caller: caller.clone(), ..join } } else { join },
                    ),
                );
                plan.links.push(ProviderLink {
                    name: Link::Provider(id).name(),
                    turn_id: seen.turn_id,
                    at: seen.at,
                    caller: caller.clone(),
                });
            }
        }
        for (update, caller) in jobs.iter().flat_map(with_caller) {
            let others = update.same_turn_as.iter().map(|id| present_id(id).unwrap_or_else(|| id.clone()));
            plan.joins.extend(others.map(|other| Join {
                proxied: update.turn_id.clone(),
                other,
                is_simultaneous: true,
                caller: caller.clone(),
            }));
        }
        plan.joins.retain(|join| join.proxied != join.other);
        Ok(plan)
    }
}

fn with_caller(queued: &Queued) -> impl Iterator<Item = (&SpanUpdate, &Arc<Caller>)> {
    queued.job.updates().iter().map(|update| (update, &queued.caller))
}

fn link_names(jobs: &[Queued]) -> Vec<String> {
    let updates = || jobs.iter().flat_map(|queued| queued.job.updates());
    let other_ids = updates().flat_map(|update| &update.same_turn_as).map(String::as_str);
    let turn_ids: HashSet<&str> = jobs.iter().flat_map(|queued| queued.job.turn_ids()).chain(other_ids).collect();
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
