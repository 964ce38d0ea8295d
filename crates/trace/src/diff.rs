//! What differs between two states, or two texts.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use similar::{Algorithm, DiffOp, DiffTag, capture_diff_slices};

use crate::{Object, format};

/// How much shared text is kept on each side of a change.
const CONTEXT_BYTES: usize = 200;
const LONGEST_CHANGE: usize = 3_000;
const MOST_CHANGED_PIECES: usize = 3_000;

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
        None => Object::new(),
    };
    let (mut before, after) = (entries(before), entries(after));
    let kept = after.into_iter().map(|(key, value)| KeyChange { before: before.remove(&key), after: Some(value), key });
    let mut keys: Vec<_> = kept.collect();
    keys.extend(before.into_iter().map(|(key, value)| KeyChange { key, before: Some(value), after: None }));
    keys
}

/// A stretch of one side of a comparison.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Piece {
    pub text: String,
    pub differs: bool,
}

/// Both texts as stretches that they share and stretches that differ. Of a long shared stretch, only the ends are kept.
pub fn changes(left: &str, right: &str) -> [Vec<Piece>; 2] {
    let mut sides = [Vec::new(), Vec::new()];
    for lines in stretches(left, right, &['\n']) {
        match lines {
            Stretch::Same(text) => push_same(&mut sides, &text),
            Stretch::Changed([old, new]) => {
                for words in stretches(&old, &new, &[' ', '\n', ',']) {
                    match words {
                        Stretch::Same(text) => push_same(&mut sides, &text),
                        Stretch::Changed(texts) => push_changed(&mut sides, texts),
                    }
                }
            }
        }
    }
    sides
}

enum Stretch {
    Same(String),
    Changed([String; 2]),
}

fn stretches(left: &str, right: &str, separators: &[char]) -> Vec<Stretch> {
    let left: Vec<&str> = left.split_inclusive(separators).collect();
    let right: Vec<&str> = right.split_inclusive(separators).collect();
    // Aligning takes time for each piece that differs, so texts that are nearly all new are one change.
    let in_right: HashSet<&str> = right.iter().copied().collect();
    if left.iter().filter(|piece| !in_right.contains(*piece)).count() > MOST_CHANGED_PIECES {
        return vec![Stretch::Changed([left.concat(), right.concat()])];
    }
    let stretch = |operation: DiffOp| match operation.as_tag_tuple() {
        (DiffTag::Equal, old, _) => Stretch::Same(left[old].concat()),
        (_, old, new) => Stretch::Changed([left[old].concat(), right[new].concat()]),
    };
    capture_diff_slices(Algorithm::Myers, &left, &right).into_iter().map(stretch).collect()
}

fn push_same(sides: &mut [Vec<Piece>; 2], text: &str) {
    let mut text = text.to_owned();
    if text.len() > 4 * CONTEXT_BYTES {
        let middle = text.floor_char_boundary(CONTEXT_BYTES)..text.floor_char_boundary(text.len() - CONTEXT_BYTES);
        text.replace_range(middle, " … ");
    }
    for side in sides {
        side.push(Piece { text: text.clone(), differs: false });
    }
}

fn push_changed(sides: &mut [Vec<Piece>; 2], texts: [String; 2]) {
    let [left, right] = &texts;
    let shared_bytes = left.bytes().zip(right.bytes()).take_while(|(ours, theirs)| ours == theirs).count();
    // Text without spaces is one long word, which may differ only far into it.
    let start = if shared_bytes > CONTEXT_BYTES { left.floor_char_boundary(shared_bytes) } else { 0 };
    if start > 0 {
        push_same(sides, &left[..start]);
    }
    for (side, text) in sides.iter_mut().zip(&texts) {
        let text = &text[start..];
        let (shown, rest) = text.split_at(text.floor_char_boundary(LONGEST_CHANGE));
        if !shown.is_empty() {
            side.push(Piece { text: shown.into(), differs: true });
        }
        if !rest.is_empty() {
            side.push(Piece { text: format!(" [{} more not shown] ", format::bytes(rest.len())), differs: false });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changed(side: &[Piece]) -> Vec<&str> {
        side.iter().filter(|piece| piece.differs).map(|piece| piece.text.trim()).collect()
    }

    #[test]
    fn every_edit_of_a_long_text_shows_and_nothing_else_does() {
        for separator in ["\n", " "] {
            let mut rows: Vec<String> = (0..2_000).map(|row| format!("row {row} is fine")).collect();
            let before = rows.join(separator);
            rows[3] = "row 3 is longer-now".into();
            rows[1_500] = "row 1500 is lost".into();
            let [left, right] = changes(&before, &rows.join(separator));
            assert_eq!((changed(&left), changed(&right)), (vec!["fine", "fine"], vec!["longer-now", "lost"]));
            assert!(right.iter().map(|piece| piece.text.len()).sum::<usize>() < 3_000);
        }
    }

    #[test]
    fn a_change_deep_in_text_without_spaces_shows() {
        let [left, right] = changes(&format!("{}甲", "订".repeat(5_000)), &format!("{}乙", "订".repeat(5_000)));
        assert_eq!((changed(&left), changed(&right)), (vec!["甲"], vec!["乙"]));
    }
}
