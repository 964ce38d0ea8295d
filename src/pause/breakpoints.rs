//! Tools that pause before every call, in one conversation or in all.

use std::time::Duration;

use formats::rules::Identity;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use trace::Breakpoints;

use crate::{
    live::{Live, Scope},
    refusal::Refusal,
    store::{SharedValue, StoreError},
};

const LONGEST_NAME: usize = 256;

#[derive(Clone, Copy)]
pub enum Change {
    Set,
    Remove,
}

/// Reads them from the store, and tells those who watch them.
pub async fn load(live: &Live) -> Result<Breakpoints, StoreError> {
    let _reading = live.reading_breakpoints.lock().await;
    let everywhere = live.shared(Some(&Scope::Breakpoints.text())).await?;
    let mut loaded =
        Breakpoints { everywhere: everywhere.into_iter().map(|set| set.name).collect(), ..Breakpoints::default() };
    for set in live.shared(Some(&Scope::ConversationBreakpoints.text())).await? {
        if let Ok((conversation_id, tool)) = serde_json::from_str(&set.name) {
            loaded.by_conversation.entry(conversation_id).or_default().push(tool);
        }
    }
    live.breakpoints.send_if_modified(|known| std::mem::replace(known, loaded.clone()) != loaded);
    Ok(loaded)
}

#[derive(Serialize, Deserialize, utoipa::ToSchema)]
#[schema(as = BreakpointList)]
pub struct Versioned {
    pub version: String,
    pub breakpoints: Breakpoints,
}

fn version_of(breakpoints: &Breakpoints) -> String {
    blake3::hash(json!(breakpoints).to_string().as_bytes()).to_hex()[..16].into()
}

/// Waits until they are not those of `version`, or for as long as `patience`.
pub async fn newer_than(live: &Live, version: Option<&str>, patience: Duration) -> Result<Versioned, StoreError> {
    load(live).await?;
    let mut watched = live.breakpoints.subscribe();
    let changed = async { watched.wait_for(|now| Some(version_of(now).as_str()) != version).await.is_ok() };
    live.closing.run_until_cancelled(tokio::time::timeout(patience, changed)).await;
    let breakpoints = live.breakpoints.borrow().clone();
    Ok(Versioned { version: version_of(&breakpoints), breakpoints })
}

/// Gives a fork's conversation the breakpoints of the original's.
pub async fn copy(live: &Live, from_conversation: &str, to_conversation: &str) -> Result<(), Refusal> {
    let ids = live.stored_ids(Identity::Conversation, from_conversation);
    for tool in load(live).await?.of_conversation(&ids) {
        change(live, tool, Some(to_conversation), Change::Set).await?;
    }
    Ok(())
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
    live.share(vec![breakpoint]).await?;
    load(live).await?;
    live.announce_run_news().await;
    Ok(())
}
