//! A call that waits for a person, and what they decide.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::{Time, is_default};

/// Tools that pause before every call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Breakpoints {
    pub everywhere: Vec<String>,
    /// By the id of the one conversation that they apply to, as it is stored.
    pub by_conversation: BTreeMap<String, Vec<String>>,
}

impl Breakpoints {
    /// Only those of the one conversation that goes by these ids.
    pub fn of_conversation<'a>(&'a self, ids: &'a [String]) -> impl Iterator<Item = &'a String> {
        ids.iter().filter_map(|id| self.by_conversation.get(id)).flatten()
    }

    pub fn in_force<'a>(&'a self, conversation_ids: &'a [String]) -> impl Iterator<Item = &'a String> {
        self.everywhere.iter().chain(self.of_conversation(conversation_ids))
    }
}

/// By the project of the key that set them. Those under no project apply to all.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ProjectBreakpoints(pub BTreeMap<Option<String>, Breakpoints>);

impl ProjectBreakpoints {
    pub fn in_project(&self, project: Option<&str>) -> Breakpoints {
        let mut all = Breakpoints::default();
        for (_, set) in self.0.iter().filter(|(owner, _)| owner.is_none() || owner.as_deref() == project) {
            all.everywhere.extend_from_slice(&set.everywhere);
            for (conversation_id, tools) in &set.by_conversation {
                all.by_conversation.entry(conversation_id.clone()).or_default().extend_from_slice(tools);
            }
        }
        for tools in all.by_conversation.values_mut().chain([&mut all.everywhere]) {
            tools.sort();
            tools.dedup();
        }
        all
    }
}

/// What a person can do about a paused call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Pause {
    /// A decision made here reaches the call. Otherwise only the agent's own program can answer it.
    pub answerable: bool,
    /// It can run with other arguments.
    pub editable: bool,
    /// The JSON Schema that edited arguments must fit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schema: Option<Value>,
    /// Whether a person can give the call's result, so that nothing runs.
    pub output: GivenOutput,
    /// The JSON Schema that a given result must fit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<Value>,
    /// An equal call has run before. An answer with no `output` gives this one that call's result.
    #[serde(skip_serializing_if = "is_default")]
    pub reusable: bool,
    /// A real value is gone, so approving the call as it is sends a mask.
    #[serde(skip_serializing_if = "is_default")]
    pub sends_mask: bool,
    /// A result to start from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suggested_output: Option<Value>,
    /// Why it waits, where nobody asked for it to.
    #[serde(skip_serializing_if = "is_default")]
    pub reason: Option<String>,
}

/// What is assumed of a sender that says nothing about its pause.
impl Default for Pause {
    fn default() -> Self {
        Self {
            answerable: true,
            editable: true,
            schema: None,
            output: GivenOutput::Refused,
            output_schema: None,
            reusable: false,
            sends_mask: false,
            suggested_output: None,
            reason: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum GivenOutput {
    Refused,
    Allowed,
    /// There is nothing to run, so the call cannot be approved.
    Required,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum Verdict {
    Approve,
    Reject,
    /// The person gives the result, and nothing runs.
    Answer,
}

/// What a person chose for a paused tool call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Decision {
    pub decision: Verdict,
    pub at: Time,
    pub reason: Option<String>,
    pub original_input: Option<Value>,
    /// The edited arguments, if they were edited.
    pub input: Option<Value>,
    /// The result that an answer gave.
    #[serde(default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    pub output: Option<Value>,
    /// The name of the key that decided.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key_name: Option<String>,
}

/// Reads null as a value like any other, where serde would take it for a missing field.
pub(crate) fn given<'de, D: Deserializer<'de>>(field: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(field).map(Some)
}
