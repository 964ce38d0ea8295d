//! Applies an AG-UI state delta, which is a JSON Patch.

use serde_json::Value;

use crate::json::{self, Loose};

const DEEPEST_STATE: usize = 100;
const LARGEST_COPY: usize = 65_536;

/// One bad operation spoils no other.
pub(super) fn patch(state: &mut Value, delta: &Value) {
    for operation in delta.items() {
        if is_safe(state, operation)
            && let Ok(operation) = serde_json::from_str(&operation.to_string())
        {
            json_patch::patch(state, &[operation]).ok();
        }
    }
}

/// Copies could double the state until it fills memory, and moves could nest it until it overflows the stack.
fn is_safe(state: &Value, operation: &Value) -> bool {
    let path = operation["path"].as_str().unwrap_or_default();
    let from = operation["from"].as_str();
    let source = from.and_then(|from| state.pointer(from));
    if operation["op"] == "copy" {
        let is_into_itself = from.is_none_or(|from| path.starts_with(from));
        if is_into_itself || source.is_some_and(|value| value.to_string().len() >= LARGEST_COPY) {
            return false;
        }
    }
    let placed_depth = source.map_or(0, json::depth).max(json::depth(&operation["value"]));
    path.matches('/').count() + placed_depth <= DEEPEST_STATE
}
