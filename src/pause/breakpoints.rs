//! Tools that pause before every call, in one conversation or in all.

use std::collections::BTreeMap;

use formats::rules::Identity;
use serde_json::{Value, json};

use crate::{
    live::{Live, Scope},
    refusal::Refusal,
    store::{SharedValue, StoreError},
};

const LONGEST_NAME: usize = 256;

#[derive(Default)]
pub struct Breakpoints {
    pub everywhere: Vec<String>,
    /// By the stored id of the conversation.
    pub by_conversation: BTreeMap<String, Vec<String>>,
}

#[derive(Clone, Copy)]
pub enum Change {
    Set,
    Remove,
}

impl Breakpoints {
    pub async fn load(live: &Live) -> Result<Self, StoreError> {
        let everywhere = live.shared(Some(&Scope::Breakpoints.text())).await?;
        let mut breakpoints =
            Self { everywhere: everywhere.into_iter().map(|set| set.name).collect(), ..Self::default() };
        for set in live.shared(Some(&Scope::ConversationBreakpoints.text())).await? {
            if let Ok((conversation_id, tool)) = serde_json::from_str(&set.name) {
                breakpoints.by_conversation.entry(conversation_id).or_default().push(tool);
            }
        }
        Ok(breakpoints)
    }

    /// Only those that are the conversation's own.
    pub fn of_conversation(&self, live: &Live, id: &str) -> Vec<String> {
        let ids = live.stored_ids(Identity::Conversation, id);
        ids.iter().filter_map(|id| self.by_conversation.get(id)).flatten().cloned().collect()
    }
}

pub async fn change(live: &Live, tool: &str, conversation_id: Option<&str>, change: Change) -> Result<(), Refusal> {
    if tool.len() > LONGEST_NAME || conversation_id.is_some_and(|id| id.len() > LONGEST_NAME) {
        return Err(Refusal::invalid("no tool or conversation has a name that long"));
    }
    let value = match change {
        Change::Set => Value::Bool(true),
        Change::Remove => Value::Null,
    };
    let breakpoint = match conversation_id {
        Some(id) => {
            let name = json!([live.stored_id(Identity::Conversation, id), tool]).to_string();
            SharedValue::new(Scope::ConversationBreakpoints.text(), name, value)
        }
        None => SharedValue::new(Scope::Breakpoints.text(), tool, value),
    };
    Ok(live.share(vec![breakpoint]).await?)
}
