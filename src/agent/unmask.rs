//! A person edits arguments whose secrets are masked. This puts the secrets back.

use formats::rules::{MASK, Redactor};
use serde_json::Value;

const UNCLEAR: &str = "It is unclear which value a `[redacted]` in the edit stands for. Type that value in full.";

pub fn unmask(edited: &Value, original: &Value, redactor: &Redactor) -> Result<Value, String> {
    let mut shown = original.clone();
    redactor.value(&mut shown);
    restore_all(edited, &shown, original)
}

/// Whether `unmask` will succeed, which the masked arguments alone can tell.
pub fn check(edited: &Value, shown: &Value) -> Result<(), String> {
    restore_all(edited, shown, shown).map(drop)
}

fn restore_all(edited: &Value, shown: &Value, original: &Value) -> Result<Value, String> {
    if !shown.to_string().contains(MASK) {
        return Ok(edited.clone());
    }
    restore(edited, shown, original).ok_or_else(|| UNCLEAR.into())
}

fn restore(edited: &Value, shown: &Value, original: &Value) -> Option<Value> {
    let typed = |value: &Value| (!value.to_string().contains(MASK)).then(|| value.clone());
    match (edited, shown) {
        _ if edited == shown => Some(original.clone()),
        (Value::Object(fields), Value::Object(_)) => {
            let field = |(key, value): (&String, _)| {
                typed(&key.as_str().into())?;
                Some((key.clone(), restore(value, &shown[key], &original[key])?))
            };
            fields.iter().map(field).collect()
        }
        (Value::Array(items), Value::Array(before)) => {
            let stayed = |(item, old): (&Value, &Value)| item == old || !before.contains(item);
            let is_in_place = items.len() == before.len() && items.iter().zip(before).all(stayed);
            let item = |(at, item): (usize, &Value)| {
                let mut alike = (0..before.len()).filter(|&at| before[at] == *item);
                match (is_in_place, alike.next(), alike.next()) {
                    (true, ..) => restore(item, &before[at], &original[at]),
                    (false, Some(only), None) => Some(original[only].clone()),
                    _ => typed(item),
                }
            };
            items.iter().enumerate().map(item).collect()
        }
        _ => typed(edited),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_secret_returns_only_to_where_it_came_from() {
        let user = |name: &str, password: &str| json!({"name": name, "password": password});
        let original = json!({"users": [user("a", "1"), user("b", "2")], "run": "get /v1?key=abc", "count": 1});
        let edit = |users: Value, run: &str| {
            unmask(&json!({"users": users, "run": run, "count": 2}), &original, &Redactor::default()).ok()
        };
        let whole = |users: Value| Some(json!({"users": users, "run": "get /v1?key=abc", "count": 2}));
        let run = "get /v1?key=[redacted]";

        assert_eq!(edit(json!([user("b", MASK)]), run), whole(json!([user("b", "2")])));
        assert_eq!(
            edit(json!([user("b", MASK), user("a", MASK)]), run),
            whole(json!([user("b", "2"), user("a", "1")]))
        );
        assert_eq!(edit(json!([user("c", MASK), user("b", "3")]), run), whole(json!([user("c", "1"), user("b", "3")])));
        assert_eq!(edit(json!([user("c", MASK)]), run), None);
        assert_eq!(edit(json!([]), "get /v2?key=[redacted]"), None);
        assert!(check(&json!({"note": MASK}), &json!({"note": "nothing was masked"})).is_ok());
    }
}
