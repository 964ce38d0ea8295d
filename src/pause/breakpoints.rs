//! Tools that pause before every call, in one conversation or in all.

use std::time::Duration;

use formats::rules::Identity;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};
use trace::{Breakpoints, ProjectBreakpoints};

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

/// Reads those of all projects from the store, and tells those who watch them.
pub async fn load_all(live: &Live) -> Result<ProjectBreakpoints, StoreError> {
    let live = live.as_owner();
    let _reading = live.reading_breakpoints.lock().await;
    let mut loaded = ProjectBreakpoints::default();
    let mut add = |project: Option<String>, conversation_id: Option<String>, tool: String| {
        let set = loaded.0.entry(project).or_default();
        conversation_id.map_or(&mut set.everywhere, |id| set.by_conversation.entry(id).or_default()).push(tool);
    };
    for set in live.shared(Some(&Scope::Breakpoints.text())).await? {
        add(None, None, set.name);
    }
    for set in live.shared(Some(&Scope::ConversationBreakpoints.text())).await? {
        if let Ok((conversation_id, tool)) = serde_json::from_str(&set.name) {
            add(None, Some(conversation_id), tool);
        }
    }
    for set in live.shared(Some(&Scope::ProjectBreakpoints.text())).await? {
        if let Ok((project, conversation_id, tool)) = serde_json::from_str(&set.name) {
            add(Some(project), conversation_id, tool);
        }
    }
    live.breakpoints.send_if_modified(|known| std::mem::replace(known, loaded.clone()) != loaded);
    Ok(loaded)
}

/// Those that the caller may know of: none that names another project's conversation.
pub async fn load(live: &Live) -> Result<Breakpoints, StoreError> {
    let all = load_all(live).await?;
    let mut shown = all.in_project(live.caller.project.as_deref());
    if live.caller.project.is_some() {
        let in_project = live.conversation_sizes(&Vec::from_iter(shown.by_conversation.keys().cloned())).await?;
        let own = all.0.get(&live.caller.project);
        shown
            .by_conversation
            .retain(|id, _| in_project.contains_key(id) || own.is_some_and(|own| own.by_conversation.contains_key(id)));
    }
    Ok(shown)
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
    let deadline = Instant::now() + patience;
    let mut watched = live.breakpoints.subscribe();
    loop {
        let breakpoints = load(live).await?;
        let latest = Versioned { version: version_of(&breakpoints), breakpoints };
        let changed = live.closing.run_until_cancelled(timeout_at(deadline, watched.changed()));
        if Some(latest.version.as_str()) != version || !matches!(changed.await, Some(Ok(_))) {
            return Ok(latest);
        }
    }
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
    let stored_id = conversation_id.map(|id| live.stored_id(Identity::Conversation, id));
    let mut changes = Vec::new();
    // A key for all projects also takes out what a project's key has set, which may since have been revoked.
    if live.caller.project.is_none() && value.is_null() {
        for project in load_all(live).await?.0.into_keys().flatten() {
            changes.push(SharedValue::new(
                Scope::ProjectBreakpoints.text(),
                json!([project, stored_id, tool]).to_string(),
                Value::Null,
            ));
        }
    }
    let (scope, name) = match (&live.caller.project, stored_id) {
        (Some(project), id) => (Scope::ProjectBreakpoints, json!([project, id, tool]).to_string()),
        (None, Some(id)) => (Scope::ConversationBreakpoints, json!([id, tool]).to_string()),
        (None, None) => (Scope::Breakpoints, tool.into()),
    };
    changes.push(SharedValue::new(scope.text(), name, value));
    live.share(changes).await?;
    load_all(live).await?;
    live.announce_run_news().await;
    Ok(())
}
