//! The values inside a JSON value, each at its dotted path.

use serde_json::Value;

/// Calls `take` with the keys and positions that lead to each text, number, boolean and null, until it returns false.
/// Returns whether it reached them all.
pub fn each_leaf(value: &Value, take: &mut impl FnMut(&[Step<'_>], &Value) -> bool) -> bool {
    walk(value, &mut Vec::new(), take)
}

#[derive(Clone, Copy)]
pub enum Step<'a> {
    Key(&'a str),
    Position(usize),
}

fn walk<'a>(value: &'a Value, path: &mut Vec<Step<'a>>, take: &mut impl FnMut(&[Step<'_>], &Value) -> bool) -> bool {
    let mut enter = |step: Step<'a>, inner: &'a Value| {
        path.push(step);
        let goes_on = walk(inner, path, take);
        path.pop();
        goes_on
    };
    match value {
        Value::Object(fields) => fields.iter().all(|(key, field)| enter(Step::Key(key), field)),
        Value::Array(items) => items.iter().enumerate().all(|(at, item)| enter(Step::Position(at), item)),
        leaf => take(path, leaf),
    }
}

/// `items.sku`, which stands for every item.
pub fn of_keys(path: &[Step<'_>]) -> String {
    let keys: Vec<&str> =
        path.iter().filter_map(|step| if let Step::Key(key) = step { Some(*key) } else { None }).collect();
    keys.join(".")
}

/// `items.0.sku`.
pub fn with_positions(path: &[Step<'_>]) -> String {
    let name = |step: &Step<'_>| match step {
        Step::Key(key) => key.to_string(),
        Step::Position(at) => at.to_string(),
    };
    path.iter().map(name).collect::<Vec<_>>().join(".")
}

/// Also of a text that spells a number, as models often write them.
pub fn number_in(leaf: &Value) -> Option<f64> {
    leaf.as_f64().or_else(|| leaf.as_str()?.trim().parse().ok()).filter(|number| number.is_finite())
}
