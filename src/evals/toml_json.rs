//! JSON inside TOML. What TOML cannot hold exactly, such as null, `84.50` or the order of some keys, is `{ "$json" = "…" }`.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

const ESCAPE: &str = "$json";

#[derive(Clone, Debug)]
pub struct Json(pub Value);

/// Sections are written after all the plain keys of their table.
fn is_section(value: &toml::Value) -> bool {
    value.is_table()
        || value.as_array().is_some_and(|items| !items.is_empty() && items.iter().all(toml::Value::is_table))
}

fn to_toml(value: &Value) -> toml::Value {
    let exact = match value {
        Value::Null => None,
        Value::Bool(flag) => Some((*flag).into()),
        Value::String(text) => Some(text.as_str().into()),
        Value::Number(number) => {
            let float = number.as_f64().filter(|float| serde_json::Number::from_f64(*float).as_ref() == Some(number));
            let integer = number.as_i64().filter(|integer| integer.to_string() == number.as_str());
            integer.map(Into::into).or(float.map(Into::into))
        }
        Value::Array(items) => Some(toml::Value::Array(items.iter().map(to_toml).collect())),
        Value::Object(fields) if fields.contains_key(ESCAPE) => None,
        Value::Object(fields) => {
            let table: toml::Table = fields.iter().map(|(key, field)| (key.clone(), to_toml(field))).collect();
            let keeps_order = table.values().map(is_section).is_sorted();
            Some(toml::Value::Table(table)).filter(|_| keeps_order)
        }
    };
    exact.unwrap_or_else(|| toml::Value::Table([(ESCAPE.to_owned(), value.to_string().into())].into_iter().collect()))
}

fn to_json(value: toml::Value) -> serde_json::Result<Value> {
    Ok(match value {
        toml::Value::String(text) => text.into(),
        toml::Value::Integer(number) => number.into(),
        toml::Value::Float(number) => number.into(),
        toml::Value::Boolean(flag) => flag.into(),
        toml::Value::Datetime(time) => time.to_string().into(),
        toml::Value::Array(items) => items.into_iter().map(to_json).collect::<Result<_, _>>()?,
        toml::Value::Table(fields) => match fields.get(ESCAPE).and_then(toml::Value::as_str) {
            Some(json) => serde_json::from_str(json)?,
            None => Value::Object(
                fields.into_iter().map(|(key, field)| Ok((key, to_json(field)?))).collect::<serde_json::Result<_>>()?,
            ),
        },
    })
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        to_toml(&self.0).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        to_json(toml::Value::deserialize(deserializer)?).map(Self).map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn json_comes_back_letter_for_letter() {
        for text in [
            r#"{"total":84.50,"count":2,"share":0.5,"big":123456789012345678901234567890}"#,
            r#"{"items":[{"sku":"a"}],"id":"1","owner":{"name":null},"tags":[]}"#,
            r#"{"id":"1","owner":{"name":"a"},"items":[{"sku":"a"},{"b":{"c":1},"a":-0}],"$json":1}"#,
            r#"[1,{"b":{"c":1},"a":2},"x",null]"#,
        ] {
            let file = BTreeMap::from([("result", Json(serde_json::from_str(text).unwrap()))]);
            let read: BTreeMap<String, Json> = toml::from_str(&toml::to_string_pretty(&file).unwrap()).unwrap();
            assert_eq!(read["result"].0.to_string(), text);
        }
    }
}
