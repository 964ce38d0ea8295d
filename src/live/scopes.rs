//! Whose a shared value is. A scope's text is stored and exported.

use serde_json::{Value, json};

#[derive(Clone, Debug, PartialEq)]
pub enum Scope {
    Bot {
        agent: String,
    },
    User {
        agent: String,
        user_id: Option<String>,
    },
    /// Each name is a tool's.
    Breakpoints,
    /// Each name is a conversation's id and a tool's name, as a JSON pair.
    ConversationBreakpoints,
    /// Each name is a project's, a conversation's id or null, and a tool's name, as a JSON list.
    ProjectBreakpoints,
}

impl Scope {
    pub fn text(&self) -> String {
        match self {
            Self::Bot { agent } => json!(["bot", agent]).to_string(),
            Self::User { agent, user_id } => json!(["user", agent, user_id]).to_string(),
            Self::Breakpoints => "breakpoints".into(),
            Self::ConversationBreakpoints => "conversation_breakpoints".into(),
            Self::ProjectBreakpoints => "project_breakpoints".into(),
        }
    }

    /// The user whose state a scope holds, if it holds a user's.
    pub fn user_in(text: &str) -> Option<String> {
        let parts: Value = serde_json::from_str(text).ok()?;
        parts[2].as_str().filter(|_| parts[0] == "user").map(Into::into)
    }
}
