//! Makes one turn of two, within a commit.

use std::{cmp::Reverse, collections::HashMap};

use trace::{Event, Origin, SpanDetail, SpanUpdate};

use super::{
    batch::Batch,
    feed::Audience,
    jobs::Receipt,
    joins::{Plan, ProviderLink},
    touched::Touched,
};
use crate::store::{Link, Place, StoreError};

/// The higher takes the lower in.
fn standing(turn: &Touched) -> (bool, bool, Reverse<crate::store::Key>) {
    (turn.state.head.origin.is_own(), turn.state.is_proxied(), Reverse(turn.row.key))
}

impl Batch<'_> {
    pub async fn join(&mut self, plan: Plan, events: &mut Vec<(Audience, Event)>) -> Result<(), StoreError> {
        // By the id of each turn that is gone, the id of the one that took it in.
        let mut heirs = HashMap::<String, String>::new();
        for join in plan.joins {
            let [one, other] = [join.proxied, join.other].map(|id| heirs.get(&id).cloned().unwrap_or(id));
            let Some(first) = self.turns.get(&one).filter(|turn| one != other && turn.state.is_proxied()) else {
                continue;
            };
            if first.state.head.origin.is_own() && !join.is_simultaneous {
                continue;
            }
            let both = || [first].into_iter().chain(self.turns.get(&other));
            let project = |turn: &Touched| turn.state.head.project.clone();
            let would_move = both().any(|turn| turn.state.head.is_project_fixed)
                && both().any(|turn| project(turn) != project(first));
            if would_move || !both().all(|turn| turn.is_reached_by(&join.caller)) {
                continue;
            }
            let (kept, gone) = match self.turns.get(&other) {
                Some(second) if second.state.head.origin.is_own() || second.state.head.origin == Origin::File => {
                    continue;
                }
                Some(second) if standing(second) > standing(first) => (other, one),
                _ => (one, other),
            };
            self.absorb(&kept, &gone, events).await?;
            heirs.values_mut().filter(|heir| **heir == gone).for_each(|heir| heir.clone_from(&kept));
            heirs.insert(gone, kept);
        }

        let aliases = heirs.iter().map(|(gone, kept)| (Link::Turn(gone).name(), kept.clone(), self.now));
        let key_of = |id: &String| Some(self.turns.get(heirs.get(id).unwrap_or(id))?.row.key);
        let is_own = |link: &&ProviderLink| {
            self.turns
                .get(heirs.get(&link.turn_id).unwrap_or(&link.turn_id))
                .is_some_and(|turn| turn.is_reached_by(&link.caller))
        };
        let provided = plan.links.iter().filter(is_own).map(|link| (link.name.clone(), link.turn_id.clone(), link.at));
        let links = aliases.chain(provided).filter_map(|(name, turn_id, at)| Some((name, key_of(&turn_id)?, at)));
        self.writing.add_links(links.collect()).await
    }

    /// `gone` may have no spans yet. Its id then only leads later ones to `kept`.
    async fn absorb(&mut self, kept: &str, gone: &str, events: &mut Vec<(Audience, Event)>) -> Result<(), StoreError> {
        let Some(mut old) = self.turns.remove(gone) else { return Ok(()) };
        let head = old.state.head.clone();
        let place = Place::new(head.project.as_deref(), head.conversation_id.as_deref());
        let mut updates = Vec::new();
        for (at, payload) in old.take_payloads(&mut self.writing).await?.into_iter().enumerate() {
            let span = old.state.stored(at).0.clone();
            updates.push(SpanUpdate { turn_id: kept.into(), ..SpanDetail { span, payload }.into() });
        }
        if let Some(first) = updates.first_mut() {
            first.project = head.project;
            first.environment = head.environment;
            first.user_id = head.user_id;
            first.release = head.release;
            first.tags = Some(head.tags);
            first.metadata = Some(head.metadata);
            first.prompt = head.prompt;
            first.scores = head.scores;
            first.warnings = head.warnings;
        }
        let Some(heir) = self.turns.get_mut(kept) else { return Ok(()) };
        heir.state.head.is_project_fixed |= head.is_project_fixed;
        heir.state.head.is_polled |= head.is_polled && !heir.state.head.origin.is_own();
        updates.retain(|update| heir.state.position(&update.id).is_none());
        self.writing.hand_down(&old.row, &heir.row).await?;
        if old.row.listed {
            events.push((Audience::of_deleted([place].into()), Event::Reset));
        }
        self.apply(updates, &mut Receipt::default()).await
    }
}
