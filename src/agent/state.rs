//! Bot, user and conversation state.

use serde::{Deserialize, Serialize};
use trace::{Object, diff::state_keys};

use crate::store::{SharedValue, StoreError};

/// A state, or a change to one in which null removes a key.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct State {
    #[serde(skip_serializing_if = "Object::is_empty")]
    pub bot: Object,
    #[serde(skip_serializing_if = "Object::is_empty")]
    pub user: Object,
    #[serde(skip_serializing_if = "Object::is_empty")]
    pub conversation: Object,
}

impl State {
    pub fn scopes(&self) -> [(&'static str, &Object); 3] {
        [("bot", &self.bot), ("user", &self.user), ("conversation", &self.conversation)]
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// With all three scopes, even the empty ones.
    pub fn to_json(&self) -> serde_json::Value {
        self.scopes().into_iter().map(|(name, values)| (name, values.clone())).collect()
    }

    pub fn apply(&mut self, change: &Self) {
        for (values, (_, changes)) in
            [&mut self.bot, &mut self.user, &mut self.conversation].into_iter().zip(change.scopes())
        {
            values.extend(changes.clone());
            values.retain(|_, value| !value.is_null());
        }
    }
}

/// Where one agent keeps its own state and that of one user, beyond any conversation.
pub struct SharedScopes([String; 2]);

impl SharedScopes {
    pub fn of(agent: &str, user_id: Option<&str>) -> Self {
        Self([serde_json::json!(["bot", agent]).to_string(), serde_json::json!(["user", agent, user_id]).to_string()])
    }

    pub async fn load_into(&self, state: &mut State, live: &crate::live::Live) -> Result<(), StoreError> {
        for (scope, values) in self.0.iter().zip([&mut state.bot, &mut state.user]) {
            *values = live.shared(Some(scope)).await?.into_iter().map(|shared| (shared.name, shared.value)).collect();
        }
        Ok(())
    }

    /// Only the keys that changed, so that conversations running at once do not undo each other.
    pub fn changes(&self, before: &State, after: &State) -> Vec<SharedValue> {
        let mut changes = Vec::new();
        for ((scope, (_, before)), (_, after)) in self.0.iter().zip(before.scopes()).zip(after.scopes()) {
            let keys = state_keys(Some(&before.clone().into()), Some(&after.clone().into()));
            changes.extend(keys.into_iter().filter(|key| key.is_changed()).map(|key| SharedValue {
                scope: scope.clone(),
                name: key.key,
                value: key.after.unwrap_or_default(),
            }));
        }
        changes
    }
}
