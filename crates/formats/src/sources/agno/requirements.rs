//! What a paused Agno tool needs of a person, and the answer in the form that Agno reads.

use serde_json::{Value, json};
use trace::{GivenOutput, Object, Pause, Verdict, text_of};

use crate::json::Loose;

/// Agno's own tool for asking the user for values. It runs no code of the agent's.
pub(super) const ASKS_FOR_VALUES: &str = "get_user_input";

#[derive(Clone, Copy, PartialEq)]
enum Need {
    Confirmation,
    /// The caller runs the tool, and gives its result.
    Result,
    /// A choice among options.
    Feedback,
    /// Values for some of the arguments.
    Input,
}

/// In the order in which Agno looks at the flags.
fn need(tool: &Value) -> Option<Need> {
    if tool["requires_confirmation"] == true {
        Some(Need::Confirmation)
    } else if tool["external_execution_required"] == true {
        Some(Need::Result)
    } else if tool["requires_user_input"] != true {
        None
    } else if tool["user_feedback_schema"].items().is_empty() {
        Some(Need::Input)
    } else {
        Some(Need::Feedback)
    }
}

/// The arguments to show of a tool that waits. Where it asks for values, they are its fields.
pub fn waiting_arguments(tool: &Value) -> Option<Value> {
    let need = need(tool).filter(|_| tool["result"].is_null() && tool["confirmed"].is_null())?;
    let fields = tool["user_input_schema"].items().iter();
    Some(match need {
        Need::Input => fields.map(|field| (text_of(&field["name"]), field["value"].clone())).collect(),
        _ => tool["tool_args"].clone(),
    })
}

/// A team takes no value but for a field that is empty, and would run its tool with the old one.
pub(super) fn pause(tool: &Value, is_in_team: bool) -> Pause {
    let asks_for_result = Pause { editable: false, output: GivenOutput::Required, ..Pause::default() };
    match need(tool) {
        Some(Need::Confirmation) | None => Pause { editable: !is_in_team, ..Pause::default() },
        Some(Need::Result) => asks_for_result,
        Some(Need::Feedback) => {
            let questions = tool["user_feedback_schema"].items();
            let unanswered = questions.iter().map(|question| (text_of(&question["question"]), json!([]))).collect();
            let schema = object_schema(questions.iter().map(|question| (&question["question"], choices(question))));
            Pause { output_schema: Some(schema), suggested_output: Some(unanswered), ..asks_for_result }
        }
        Some(Need::Input) => {
            let schema_of = |field: &Value| match field["value"].present() {
                Some(value) if is_in_team => json!({"const": value}),
                _ => field_schema(field),
            };
            let schema =
                object_schema(tool["user_input_schema"].items().iter().map(|field| (&field["name"], schema_of(field))));
            let reason = "The agent asks for values. Fill them in with Edit arguments.";
            Pause { schema: Some(schema), reason: Some(reason.into()), ..Pause::default() }
        }
    }
}

fn object_schema<'a>(fields: impl Iterator<Item = (&'a Value, Value)>) -> Value {
    let properties: Object = fields.map(|(name, schema)| (text_of(name).into_owned(), schema)).collect();
    json!({"type": "object", "required": properties.keys().collect::<Vec<_>>(), "properties": properties})
}

fn choices(question: &Value) -> Value {
    let labels: Vec<&Value> = question["options"].items().iter().map(|option| &option["label"]).collect();
    let most = if question["multi_select"] == true { labels.len() } else { 1 };
    json!({"type": "array", "minItems": 1, "maxItems": most, "items": {"enum": labels}})
}

fn field_schema(field: &Value) -> Value {
    match field["field_type"].as_str() {
        Some("str") => json!({"type": "string"}),
        Some("int") => json!({"type": "integer"}),
        Some("float") => json!({"type": "number"}),
        Some("bool") => json!({"type": "boolean"}),
        _ => json!({"not": {"type": "null"}}),
    }
}

/// What a person decided about one tool.
pub struct Answer<'a> {
    pub verdict: Verdict,
    pub reason: Option<&'a str>,
    /// The arguments to run with, edited or not.
    pub arguments: &'a Value,
    pub output: Option<&'a Value>,
}

/// Writes the answer into one of a paused run's `tools`.
pub fn answer_tool(tool: &mut Value, answer: &Answer<'_>) {
    let Some(need) = need(tool) else { return };
    let output = answer.output.unwrap_or(&Value::Null);
    match (answer.verdict, need) {
        // Agno reads `confirmed` only of a tool that requires confirmation, and would run any other.
        (Verdict::Reject, _) => {
            tool["requires_confirmation"] = true.into();
            tool["requires_user_input"] = false.into();
            tool["external_execution_required"] = false.into();
            tool["confirmed"] = false.into();
            tool["confirmation_note"] = answer.reason.into();
        }
        (_, Need::Confirmation) => {
            tool["confirmed"] = true.into();
            tool["tool_args"] = answer.arguments.clone();
        }
        (_, Need::Result) => tool["result"] = text_of(output).into(),
        (_, Need::Feedback) => fill(&mut tool["user_feedback_schema"], "question", "selected_options", output),
        (_, Need::Input) => {
            fill(&mut tool["user_input_schema"], "name", "value", answer.arguments);
            tool["answered"] = true.into();
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("an Agno team would run this tool otherwise than was decided")]
pub struct Undeliverable;

/// A team keeps its own flags, so a tool that needs no confirmation is turned down by what it is answered.
fn reject_in_team(tool: &mut Value, answer: &Answer<'_>) -> Result<(), Undeliverable> {
    let note = Value::from(answer.reason.map_or("Rejected.".into(), |reason| format!("Rejected: {reason}")));
    let (fields, key, value) = match need(tool) {
        Some(Need::Confirmation) | None => {
            answer_tool(tool, answer);
            return Ok(());
        }
        Some(Need::Result) => {
            tool["result"] = note;
            tool["tool_call_error"] = true.into();
            return Ok(());
        }
        Some(Need::Feedback) => ("user_feedback_schema", "selected_options", json!([note])),
        Some(Need::Input) if tool["tool_name"] == ASKS_FOR_VALUES => ("user_input_schema", "value", note),
        Some(Need::Input) => return Err(Undeliverable),
    };
    for field in tool[fields].as_array_mut().into_iter().flatten().filter(|field| field.is_object()) {
        field[key] = field[key].present().unwrap_or(&value).clone();
    }
    Ok(())
}

/// The same for one of a paused team's `requirements`, which repeats the answer beside its tool.
pub fn answer_requirement(requirement: &mut Value, answer: &Answer<'_>) -> Result<(), Undeliverable> {
    let Some(tool) = requirement.get_mut("tool_execution") else { return Ok(()) };
    let is_changed = |field: &Value| {
        field["value"].present().is_some_and(|old| *old != answer.arguments[text_of(&field["name"]).as_ref()])
    };
    match answer.verdict {
        Verdict::Reject => reject_in_team(tool, answer)?,
        _ if need(tool) == Some(Need::Input) && tool["user_input_schema"].items().iter().any(is_changed) => {
            return Err(Undeliverable);
        }
        _ => answer_tool(tool, answer),
    }
    let tool = tool.clone();
    for (outer, inner) in [
        ("confirmation", "confirmed"),
        ("confirmation_note", "confirmation_note"),
        ("user_input_schema", "user_input_schema"),
        ("user_feedback_schema", "user_feedback_schema"),
        ("external_execution_result", "result"),
    ] {
        requirement[outer] = tool[inner].clone();
    }
    Ok(())
}

fn fill(fields: &mut Value, name_key: &str, value_key: &str, values: &Value) {
    for field in fields.as_array_mut().into_iter().flatten().filter(|field| field.is_object()) {
        field[value_key] = values[text_of(&field[name_key]).as_ref()].clone();
    }
}
