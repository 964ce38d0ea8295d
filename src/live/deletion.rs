//! Deleting a conversation, a turn or a user, with everything else that repeats their words.

use std::{collections::BTreeMap, sync::atomic::Ordering::Relaxed};

use formats::rules::Identity;
use serde::Deserialize;
use serde_json::Value;
use trace::keys::Caller;

use super::{Live, scopes::Scope};
use crate::store::{Deleted, Selection, SharedValue, StoreError, TurnRef};

#[derive(Clone, Copy)]
pub enum Doomed<'a> {
    Conversation(&'a str),
    Turn(&'a str),
    User(&'a str),
}

#[derive(Clone, Default, Deserialize, utoipa::IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Reach {
    /// Leave forks, although they repeat the words of the turns that they were forked from.
    pub keep_forks: bool,
    /// Also delete the later turns whose history repeats a deleted one.
    pub later: bool,
    /// Delete only this project's turns.
    pub project: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum DeleteError {
    #[error("there is no {0} with that id; it may have been deleted")]
    NotFound(&'static str),
    #[error("a turn of this conversation or of a fork is running or paused; stop it first")]
    Running,
    #[error("later turns of the conversation repeat these words in their history; add ?later=true to delete them too")]
    Repeated,
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Live {
    /// Returns the number of turns deleted.
    pub async fn delete(&self, doomed: Doomed<'_>, reach: Reach) -> Result<usize, DeleteError> {
        let project = reach.project.clone().or(self.caller.project.clone());
        if !self.caller.reaches(project.as_deref()) {
            return Err(DeleteError::NotFound("project"));
        }
        self.for_caller(Caller { project, ..Caller::clone(&self.caller) }).delete_within_reach(doomed, &reach).await
    }

    async fn delete_within_reach(&self, doomed: Doomed<'_>, reach: &Reach) -> Result<usize, DeleteError> {
        let mut values = Vec::new();
        let (what, named) = match doomed {
            Doomed::Turn(id) => {
                let present_id = self.store.present_id(id).await?;
                ("turn", self.store.turn_refs(Selection::Ids(present_id.as_slice())).await?)
            }
            Doomed::Conversation(id) => {
                let ids = self.stored_ids(Identity::Conversation, id);
                values = self.breakpoints_of(&ids).await?;
                ("conversation", self.store.turn_refs(Selection::Conversations(&ids)).await?)
            }
            Doomed::User(id) => {
                let ids = self.stored_ids(Identity::User, id);
                values = self.state_of(&ids).await?;
                ("user", self.store.turn_refs(Selection::Users(&ids)).await?)
            }
        };
        if named.is_empty() && values.is_empty() {
            return Err(DeleteError::NotFound(what));
        }
        let turns = self.with_repeats(named, reach).await?;
        if self.store.leases().await?.iter().any(|lease| turns.contains_key(&lease.turn_id)) {
            return Err(DeleteError::Running);
        }
        let removals = values.into_iter().map(|old| SharedValue::new(old.scope, old.name, Value::Null));
        self.store.share(removals.collect()).await?;
        Ok(self.delete_for_good(&Vec::from_iter(turns.into_keys())).await?)
    }

    /// Leaves none of their words, and tells their readers. Returns how many there were.
    pub(super) async fn delete_for_good(&self, ids: &[String]) -> Result<usize, StoreError> {
        let mut deleted = Deleted::default();
        let outcome = self.store.delete_turns(ids, &mut deleted).await;
        let purged = self.purge().await;
        let count = deleted.turns;
        self.announce_deletion(deleted).await;
        outcome.and(purged).map(|()| count)
    }

    pub(super) async fn purge(&self) -> Result<(), StoreError> {
        let outcome = self.store.purge().await;
        self.is_purge_due.store(outcome.as_ref().is_err_and(|error| !error.is_damage()), Relaxed);
        self.is_log_due.fetch_or(!outcome?, Relaxed);
        Ok(())
    }

    /// Makes room for a newer copy of one of the server's own turns, unless a process is running it.
    pub async fn drop_idle_copy(&self, id: &str) -> Result<(), StoreError> {
        if self.store.end_parked_run(id).await? {
            let mut deleted = Deleted::default();
            self.store.delete_turns(&[id.to_owned()], &mut deleted).await?;
            self.announce_deletion(deleted).await;
        }
        Ok(())
    }

    /// By id: these turns, the later ones that repeat them, and the conversations of their forks.
    async fn with_repeats(&self, named: Vec<TurnRef>, reach: &Reach) -> Result<BTreeMap<String, TurnRef>, DeleteError> {
        let by_id = |turn: TurnRef| (turn.id.clone(), turn);
        let mut turns: BTreeMap<String, TurnRef> = named.into_iter().map(by_id).collect();
        let later = self.later_turns(&turns).await?;
        if !later.is_empty() && !reach.later {
            return Err(DeleteError::Repeated);
        }
        turns.extend(later.into_iter().map(by_id));

        let mut newest: Vec<String> = turns.keys().cloned().collect();
        while !newest.is_empty() && !reach.keep_forks {
            let mut forks = self.store.turn_refs(Selection::ForksOf(&newest)).await?;
            let conversations: Vec<String> =
                forks.iter().filter_map(|fork| fork.place.conversation_id.as_deref().map(Into::into)).collect();
            forks.extend(self.store.turn_refs(Selection::Conversations(&conversations)).await?);
            forks.retain(|fork| !turns.contains_key(&fork.id));
            newest = forks.iter().map(|fork| fork.id.clone()).collect();
            turns.extend(forks.into_iter().map(by_id));
        }
        Ok(turns)
    }

    /// Only of its own turns does the server know that they carry the conversation's history.
    async fn later_turns(&self, turns: &BTreeMap<String, TurnRef>) -> Result<Vec<TurnRef>, StoreError> {
        let mut earliest = BTreeMap::new();
        for turn in turns.values().filter(|turn| turn.is_own) {
            let start = earliest.entry(turn.place.conversation_id.clone()).or_insert(turn.started_at);
            *start = turn.started_at.min(*start);
        }
        let conversations: Vec<String> = earliest.keys().flatten().map(ToString::to_string).collect();
        let mut later = self.store.turn_refs(Selection::Conversations(&conversations)).await?;
        later.retain(|turn| {
            let is_later = earliest.get(&turn.place.conversation_id).is_some_and(|&start| turn.started_at > start);
            turn.is_own && is_later && !turns.contains_key(&turn.id)
        });
        Ok(later)
    }

    async fn state_of(&self, user_ids: &[String]) -> Result<Vec<SharedValue>, StoreError> {
        let mut values = Vec::new();
        for scope in self.store.shared_scopes().await? {
            if self.caller.reaches_agents() && Scope::user_in(&scope).is_some_and(|id| user_ids.contains(&id)) {
                values.extend(self.store.shared(Some(&scope)).await?);
            }
        }
        Ok(values)
    }

    async fn breakpoints_of(&self, conversation_ids: &[String]) -> Result<Vec<SharedValue>, StoreError> {
        let mut values = self.store.shared(Some(&Scope::ProjectBreakpoints.text())).await?;
        values.retain(|value| {
            serde_json::from_str(&value.name).is_ok_and(|(project, id, _): (String, String, String)| {
                self.caller.reaches(Some(&project)) && conversation_ids.contains(&id)
            })
        });
        if self.caller.project.is_none() {
            let is_theirs = |value: &SharedValue| {
                serde_json::from_str(&value.name).is_ok_and(|(id, _): (String, String)| conversation_ids.contains(&id))
            };
            values.extend(
                self.store.shared(Some(&Scope::ConversationBreakpoints.text())).await?.into_iter().filter(is_theirs),
            );
        }
        Ok(values)
    }
}
