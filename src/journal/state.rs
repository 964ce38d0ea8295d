//! Bot, user and conversation state.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use trace::Object;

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

    pub fn scopes_mut(&mut self) -> [&mut Object; 3] {
        [&mut self.bot, &mut self.user, &mut self.conversation]
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// With all three scopes, even the empty ones.
    pub fn to_json(&self) -> Value {
        self.scopes().into_iter().map(|(name, values)| (name, values.clone())).collect()
    }

    pub fn apply(&mut self, change: &Self) {
        for (values, (_, changes)) in self.scopes_mut().into_iter().zip(change.scopes()) {
            values.extend(changes.clone());
            values.retain(|_, value| !value.is_null());
        }
    }
}
