//! A person sees values with their secrets masked. This tells what they saw, and puts the secrets back in their edit.

use serde_json::Value;
use trace::MASK;

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[error("It is unclear which value a `[redacted]` in the edit stands for. Type that value in full.")]
pub struct UnclearMask;

pub fn holds_mask(value: &Value) -> bool {
    match value {
        Value::String(text) => text.contains(MASK),
        Value::Array(items) => items.iter().any(holds_mask),
        Value::Object(fields) => fields.iter().any(|(key, field)| key.contains(MASK) || holds_mask(field)),
        _ => false,
    }
}

/// Whether `shown` is `real`, but for what is masked in it.
pub fn shows(shown: &Value, real: &Value) -> bool {
    match (shown, real) {
        (Value::String(shown), _) if shown == MASK => true,
        (Value::String(shown), Value::String(real)) => shows_text(shown, real) || shows_json(shown, real),
        (Value::Array(shown), Value::Array(real)) => {
            shown.len() == real.len() && shown.iter().zip(real).all(|(shown, real)| shows(shown, real))
        }
        (Value::Object(shown), Value::Object(real)) => {
            let is_shown = |((key, field), real_at_its_place): ((&String, &Value), &Value)| match real.get(key) {
                Some(real) => shows(field, real),
                None => key.contains(MASK) && shows(field, real_at_its_place),
            };
            shown.len() == real.len() && shown.iter().zip(real.values()).all(is_shown)
        }
        (Value::Number(shown), Value::Number(real)) if shown.is_f64() || real.is_f64() => {
            shown.as_f64() == real.as_f64()
        }
        _ => shown == real,
    }
}

fn shows_text(shown: &str, real: &str) -> bool {
    let Some((start, rest)) = shown.split_once(MASK) else { return shown == real };
    let (middle, end) = rest.rsplit_once(MASK).unwrap_or(("", rest));
    let between = real.strip_prefix(start).and_then(|real| real.strip_suffix(end));
    let after_middle =
        between.and_then(|real| middle.split(MASK).try_fold(real, |real, piece| Some(real.split_once(piece)?.1)));
    after_middle.is_some()
}

/// JSON in a string is written anew when it is masked.
fn shows_json(shown: &str, real: &str) -> bool {
    let [Ok(parsed), Ok(real)] = [shown, real].map(serde_json::from_str::<Value>) else { return false };
    shown.contains(MASK) && !parsed.is_string() && shows(&parsed, &real)
}

/// `edited` is what the person made of `shown`, which is `real` with its secrets masked.
pub fn unmask(edited: &Value, shown: &Value, real: &Value) -> Result<Value, UnclearMask> {
    if !holds_mask(shown) {
        return Ok(edited.clone());
    }
    restore(edited, shown, real)
}

fn as_typed(value: &Value) -> Result<Value, UnclearMask> {
    if holds_mask(value) { Err(UnclearMask) } else { Ok(value.clone()) }
}

fn restore(edited: &Value, shown: &Value, real: &Value) -> Result<Value, UnclearMask> {
    match (edited, shown) {
        _ if edited == shown => Ok(real.clone()),
        (Value::Object(fields), Value::Object(_)) => {
            let restore_field = |(key, value): (&String, &Value)| {
                as_typed(&key.as_str().into())?;
                Ok((key.clone(), restore(value, &shown[key], &real[key])?))
            };
            fields.iter().map(restore_field).collect()
        }
        (Value::Array(items), Value::Array(before)) => restore_items(items, before, real),
        _ => as_typed(edited),
    }
}

fn restore_items(items: &[Value], before: &[Value], real: &Value) -> Result<Value, UnclearMask> {
    let has_stayed = |(item, old): (&Value, &Value)| item == old || !before.contains(item);
    if items.len() == before.len() && items.iter().zip(before).all(has_stayed) {
        return items.iter().enumerate().map(|(at, item)| restore(item, &before[at], &real[at])).collect();
    }
    // Items have moved, so only one that is unchanged and unlike any other can be traced.
    let trace_back = |item: &Value| {
        let alike: Vec<usize> = (0..before.len()).filter(|&at| before[at] == *item).collect();
        match alike[..] {
            [only] => Ok(real[only].clone()),
            _ => as_typed(item),
        }
    };
    items.iter().map(trace_back).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_secret_returns_only_to_where_it_came_from() {
        let user = |name: &str, password: &str| json!({"name": name, "password": password});
        let run = "get /v1?token=[redacted]";
        let real = json!({"users": [user("a", "1"), user("b", "2")], "run": "get /v1?token=abc", "count": 1});
        let shown = json!({"users": [user("a", MASK), user("b", MASK)], "run": run, "count": 1});
        let edit =
            |users: Value, run: &str| unmask(&json!({"users": users, "run": run, "count": 2}), &shown, &real).ok();
        let whole = |users: Value| Some(json!({"users": users, "run": "get /v1?token=abc", "count": 2}));

        assert_eq!(edit(json!([user("b", MASK)]), run), whole(json!([user("b", "2")])));
        assert_eq!(
            edit(json!([user("b", MASK), user("a", MASK)]), run),
            whole(json!([user("b", "2"), user("a", "1")]))
        );
        assert_eq!(edit(json!([user("c", MASK), user("b", "3")]), run), whole(json!([user("c", "1"), user("b", "3")])));
        assert_eq!(edit(json!([user("c", MASK)]), run), None);
        assert_eq!(edit(json!([]), "get /v2?token=[redacted]"), None);
    }

    #[test]
    fn a_mask_stands_for_anything_and_all_else_must_be_equal() {
        for (shown, real, is_shown) in [
            (json!({"to": "[redacted], [redacted].", "n": 5}), json!({"n": 5.0, "to": "a@b, c@d."}), true),
            (json!({"[redacted]": 1, "pin": MASK}), json!({"a@b": 1, "pin": 1234}), true),
            (json!(r#"{"pin":"[redacted]"}"#), json!(r#"{ "pin": 1234 }"#), true),
            (json!({"amount": 5}), json!({"amount": 500}), false),
            (json!({"amount": 5}), json!({"amount": 5, "to": "x"}), false),
            (json!("pay [redacted] now"), json!("rob a@b now"), false),
            (json!(9_007_199_254_740_993_u64), json!(9_007_199_254_740_992_u64), false),
        ] {
            assert_eq!(shows(&shown, &real), is_shown, "{shown} and {real}");
        }
    }
}
