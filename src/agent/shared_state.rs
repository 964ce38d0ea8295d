//! Where an agent keeps its own state and that of one user, beyond any conversation.

use formats::rules::Identity;
use serde_json::{Value, json};
use trace::Object;

use super::host::Host;
use crate::{
    journal::State,
    live::{Condition, Live, Scope},
    store::{Real, SharedValue, StoreError},
};

pub struct SharedState<'a> {
    live: &'a Live,
    agent: &'a str,
    /// The current one first. There are none for a message of nobody's on a shared server.
    user_scopes: Vec<Scope>,
}

/// One key that a turn has changed.
pub struct Change {
    /// `bot` or `user`.
    pub owner: &'static str,
    pub key: String,
    scope: String,
    before: Value,
    after: Value,
}

impl<'a> SharedState<'a> {
    pub fn of(host: &'a Host, agent: &'a str, user_id: Option<&str>) -> Self {
        let scope = |user_id| Scope::User { agent: agent.into(), user_id };
        let user_scopes = match user_id {
            Some(id) => host.live.stored_ids(Identity::User, id).into_iter().map(Some).map(scope).collect(),
            None if host.is_shared() => Vec::new(),
            None => vec![scope(None)],
        };
        Self { live: &host.live, agent, user_scopes }
    }

    fn bot_scope(&self) -> String {
        Scope::Bot { agent: self.agent.into() }.text()
    }

    async fn values(&self, scope: &str) -> Result<Object, StoreError> {
        Ok(self.live.shared(Some(scope)).await?.into_iter().map(SharedValue::into_real).collect())
    }

    pub async fn load_into(&self, state: &mut State) -> Result<(), StoreError> {
        state.bot = self.values(&self.bot_scope()).await?;
        if let Some((current, earlier)) = self.user_scopes.split_first() {
            for scope in earlier {
                self.move_values(&scope.text(), &current.text()).await?;
            }
            state.user = self.values(&current.text()).await?;
        }
        Ok(())
    }

    /// A user's state follows them from the id that it was stored under before they had today's pseudonym.
    async fn move_values(&self, from: &str, to: &str) -> Result<(), StoreError> {
        let old = self.live.shared(Some(from)).await?;
        if old.is_empty() {
            return Ok(());
        }
        let newer = self.live.shared(Some(to)).await?;
        let mut changes = Vec::new();
        for value in old {
            changes.push(SharedValue::new(from, &value.name, Value::Null));
            if newer.iter().all(|other| other.name != value.name) {
                changes.push(SharedValue { scope: to.into(), ..value });
            }
        }
        self.live.share(changes).await
    }

    /// Only the keys that changed, so that conversations running at once do not undo each other.
    pub fn changes(&self, before: &State, after: &State) -> Vec<Change> {
        let mut scopes = vec![("bot", self.bot_scope(), &before.bot, &after.bot)];
        scopes.extend(self.user_scopes.first().map(|scope| ("user", scope.text(), &before.user, &after.user)));
        let mut changes = Vec::new();
        for (owner, scope, before, after) in scopes {
            for key in after.keys().chain(before.keys().filter(|key| !after.contains_key(*key))) {
                let [before, after] = [before, after].map(|values| values.get(key).cloned().unwrap_or_default());
                if before != after {
                    changes.push(Change { owner, key: key.clone(), scope: scope.clone(), before, after });
                }
            }
        }
        changes
    }

    /// Each change whose key another turn has written meanwhile, and what that turn left there.
    pub async fn conflicts<'c>(&self, changes: &'c [Change]) -> Vec<(&'c Change, Value)> {
        let mut conflicts = Vec::new();
        for change in changes {
            let Ok(mut values) = self.values(&change.scope).await else { continue };
            let theirs = values.remove(&change.key).unwrap_or_default();
            if theirs != change.before {
                conflicts.push((change, theirs));
            }
        }
        conflicts
    }

    pub fn rows(&self, changes: &[Change], turn_id: &str) -> Vec<SharedValue> {
        let redactor = &self.live.rules().redactor;
        let mut rows = Vec::new();
        for Change { owner, key, scope, after, .. } in changes {
            let name = self.live.stored_id(Identity::StateKey, key);
            if name != *key {
                rows.push(SharedValue::new(scope, key, Value::Null));
            }
            let mut value = after.clone();
            redactor.field(key, &mut value);
            let real = Real::of(&json!([name, value]), json!([key, after]));
            // A bot's state is everyone's, and stays when one conversation goes.
            let turn_id = if *owner == "user" { Some(turn_id.into()) } else { None };
            rows.push(SharedValue { scope: scope.clone(), name, value, real, turn_id });
        }
        rows
    }
}

impl Change {
    pub fn is_still_current(&self) -> Condition {
        Condition::SharedIs { scope: self.scope.clone(), name: self.key.clone(), value: self.before.clone() }
    }

    pub fn after(&self) -> &Value {
        &self.after
    }
}
