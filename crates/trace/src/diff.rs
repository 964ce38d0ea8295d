//! What differs between two states, or two texts.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use similar::{Algorithm, DiffTag, capture_diff_slices};

#[derive(Clone, Debug, PartialEq)]
pub struct KeyChange {
    pub key: String,
    pub before: Option<Value>,
    pub after: Option<Value>,
}

impl KeyChange {
    pub fn is_changed(&self) -> bool {
        self.before != self.after
    }
}

/// Every top-level key of either state. A state that is not an object is one key, `value`.
pub fn state_keys(before: Option<&Value>, after: Option<&Value>) -> Vec<KeyChange> {
    let entries = |state: Option<&Value>| match state {
        Some(Value::Object(entries)) => entries.clone(),
        Some(other) => [("value".to_owned(), other.clone())].into_iter().collect(),
        None => super::Object::new(),
    };
    let (mut before, after) = (entries(before), entries(after));
    let kept = after.into_iter().map(|(key, value)| KeyChange { before: before.remove(&key), after: Some(value), key });
    let mut keys: Vec<_> = kept.collect();
    keys.extend(before.into_iter().map(|(key, value)| KeyChange { key, before: Some(value), after: None }));
    keys
}

/// A stretch of one side of a comparison.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Piece {
    pub text: String,
    pub differs: bool,
}

/// Both texts, cut into words that they share and words that they do not.
pub fn words(left: &str, right: &str) -> [Vec<Piece>; 2] {
    let [left, right] = [left, right].map(|text| text.split_inclusive([' ', '\n']).collect::<Vec<_>>());
    let mut sides = [Vec::new(), Vec::new()];
    for op in capture_diff_slices(Algorithm::Myers, &left, &right) {
        let (tag, old, new) = op.as_tag_tuple();
        for (side, text) in sides.iter_mut().zip([left[old].concat(), right[new].concat()]) {
            side.extend((!text.is_empty()).then_some(Piece { text, differs: tag != DiffTag::Equal }));
        }
    }
    sides
}
