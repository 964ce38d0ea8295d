//! Deleting a conversation, a turn or a user, with everything else that repeats their words.

use std::collections::{BTreeMap, BTreeSet};

use formats::rules::Identity;
use serde::Deserialize;
use serde_json::Value;
use trace::Event;

use super::{Live, feed::Audience, scopes::Scope};
use crate::store::{Selection, SharedValue, StoreError, TurnRef};

#[derive(Clone, Copy)]
pub enum Doomed<'a> {
    Conversation(&'a str),
    Turn(&'a str),
    User(&'a str),
}

#[derive(Clone, Copy, Default, Deserialize, utoipa::IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Reach {
    /// Leave forks, although they repeat the words of the turns that they were forked from.
    pub keep_forks: bool,
    /// Also delete the later turns whose history repeats a deleted one.
    pub later: bool,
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
        let mut values = Vec::new();
        let (what, named) = match doomed {
            Doomed::Turn(id) => {
                let present_id = self.store.listed_turn(id).await?.map(|turn| turn.id);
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
        let deleted = self.store.delete_turns(&Vec::from_iter(turns.keys().cloned())).await?;
        let removals = values.into_iter().map(|old| SharedValue::new(old.scope, old.name, Value::Null));
        self.store.share(removals.collect()).await?;
        self.store.purge().await?;

        let conversations: BTreeSet<Option<String>> = turns.into_values().map(|turn| turn.conversation_id).collect();
        let reset =
            |id: Option<String>| (Audience { conversation_id: id.map(Into::into), in_member: false }, Event::Reset);
        self.publish(conversations.into_iter().map(reset).collect()).await;
        Ok(deleted)
    }

    /// Makes room for a newer copy of one of the server's own turns, unless a process is running it.
    pub async fn drop_idle_copy(&self, id: &str) -> Result<(), StoreError> {
        if self.store.end_parked_run(id).await? {
            self.store.delete_turns(&[id.to_owned()]).await?;
            self.publish(vec![(Audience::default(), Event::Reset)]).await;
        }
        Ok(())
    }

    /// By id: these turns, the later ones that repeat them, and the conversations of their forks.
    async fn with_repeats(&self, named: Vec<TurnRef>, reach: Reach) -> Result<BTreeMap<String, TurnRef>, DeleteError> {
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
            let conversations: Vec<String> = forks.iter().filter_map(|fork| fork.conversation_id.clone()).collect();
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
            let start = earliest.entry(turn.conversation_id.clone()).or_insert(turn.started_at);
            *start = turn.started_at.min(*start);
        }
        let conversations: Vec<String> = earliest.keys().flatten().cloned().collect();
        let mut later = self.store.turn_refs(Selection::Conversations(&conversations)).await?;
        later.retain(|turn| {
            let is_later = earliest.get(&turn.conversation_id).is_some_and(|&start| turn.started_at > start);
            turn.is_own && is_later && !turns.contains_key(&turn.id)
        });
        Ok(later)
    }

    async fn state_of(&self, user_ids: &[String]) -> Result<Vec<SharedValue>, StoreError> {
        let mut values = Vec::new();
        for scope in self.store.shared_scopes().await? {
            if Scope::user_in(&scope).is_some_and(|id| user_ids.contains(&id)) {
                values.extend(self.store.shared(Some(&scope)).await?);
            }
        }
        Ok(values)
    }

    async fn breakpoints_of(&self, conversation_ids: &[String]) -> Result<Vec<SharedValue>, StoreError> {
        let mut values = self.store.shared(Some(&Scope::ConversationBreakpoints.text())).await?;
        let is_theirs = |name: &str| {
            serde_json::from_str(name).is_ok_and(|(id, _): (String, String)| conversation_ids.contains(&id))
        };
        values.retain(|value| is_theirs(&value.name));
        Ok(values)
    }
}
