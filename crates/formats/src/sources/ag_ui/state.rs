//! Applies an AG-UI state delta, which is a JSON Patch.

use serde_json::Value;

use crate::{
    json::{self, Loose},
    weight::weight_of,
};

const DEEPEST_STATE: usize = 100;
const LARGEST_COPY: usize = 65_536;
/// Of all the copies that one reader makes.
const HEAVIEST_COPIES: usize = 32 << 20;

/// One bad operation spoils no other. `copied` is the weight of the copies so far.
pub(super) fn patch(state: &mut Value, delta: &Value, copied: &mut usize) {
    for operation in delta.items() {
        if is_safe(state, operation, copied)
            && let Ok(operation) = serde_json::from_str(&operation.to_string())
        {
            json_patch::patch(state, &[operation]).ok();
        }
    }
}

/// Copies could grow the state until it fills memory, and moves could nest it until it overflows the stack.
fn is_safe(state: &Value, operation: &Value, copied: &mut usize) -> bool {
    let path = operation["path"].as_str().unwrap_or_default();
    let from = operation["from"].as_str();
    let source = from.and_then(|from| state.pointer(from));
    if operation["op"] == "copy" {
        let is_into_itself = from.is_none_or(|from| path.starts_with(from));
        if is_into_itself || *copied > HEAVIEST_COPIES {
            return false;
        }
        let text = source.map(Value::to_string).unwrap_or_default();
        *copied += weight_of(text.as_bytes());
        if text.len() >= LARGEST_COPY {
            return false;
        }
    }
    let placed_depth = source.map_or(0, json::depth).max(json::depth(&operation["value"]));
    path.matches('/').count() + placed_depth <= DEEPEST_STATE
}
