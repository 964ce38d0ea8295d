//! What an AG-UI agent asks of a person, and the answer in the form that it asked for.

use serde_json::{Value, json};
use trace::{GivenOutput, Pause, Verdict};

use crate::json::Loose;

/// `schema` is the interrupt's `responseSchema`, or null.
pub(super) fn pause(schema: &Value) -> Pause {
    Pause {
        editable: false,
        output: if is_approval(schema) { GivenOutput::Allowed } else { GivenOutput::Required },
        output_schema: schema.present().cloned(),
        ..Pause::default()
    }
}

/// Whether `{"approved": …}` is a whole answer.
fn is_approval(schema: &Value) -> bool {
    let needs_more = schema["required"].items().iter().any(|name| name != "approved");
    schema.is_null() || !schema["properties"]["approved"].is_null() && !needs_more
}

/// One entry of the `resume` list.
pub fn resume_entry(
    id: &Value,
    pause: &Pause,
    verdict: Verdict,
    reason: Option<&str>,
    answer: Option<&Value>,
) -> Value {
    let payload = match verdict {
        Verdict::Answer => answer.cloned().unwrap_or_default(),
        _ if pause.output == GivenOutput::Required => return json!({"interruptId": id, "status": "cancelled"}),
        Verdict::Approve | Verdict::Reject => {
            let mut payload = json!({"approved": verdict == Verdict::Approve});
            let is_closed = pause.output_schema.as_ref().is_some_and(|schema| {
                schema["additionalProperties"] == false && schema["properties"]["reason"].is_null()
            });
            if let Some(reason) = reason.filter(|_| !is_closed) {
                payload["reason"] = reason.into();
            }
            payload
        }
    };
    json!({"interruptId": id, "status": "resolved", "payload": payload})
}
