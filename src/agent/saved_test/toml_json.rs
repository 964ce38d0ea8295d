//! JSON inside TOML. What TOML cannot hold exactly, such as null or a huge number, is `{ "$json" = "…" }`.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

const ESCAPE: &str = "$json";

#[derive(Clone, Debug)]
pub struct Json(pub Value);

fn to_toml(value: &Value) -> toml::Value {
    let exact = match value {
        Value::Null => None,
        Value::Bool(flag) => Some((*flag).into()),
        Value::String(text) => Some(text.as_str().into()),
        Value::Number(number) => {
            let is_same = |float: &f64| {
                let digits = number.as_str();
                serde_json::Number::from_f64(*float).as_ref() == Some(number)
                    || digits.contains('.') && digits.trim_end_matches('0').trim_end_matches('.') == float.to_string()
            };
            let float = number.as_f64().filter(is_same);
            number.as_i64().map(Into::into).or(float.map(Into::into))
        }
        Value::Array(items) => Some(toml::Value::Array(items.iter().map(to_toml).collect())),
        Value::Object(fields) if fields.contains_key(ESCAPE) => None,
        Value::Object(fields) => {
            Some(toml::Value::Table(fields.iter().map(|(key, field)| (key.clone(), to_toml(field))).collect()))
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
