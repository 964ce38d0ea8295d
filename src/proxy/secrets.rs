//! The credentials that a request carries. The server may never have seen them, so the proxy masks them itself.

use axum::http::HeaderMap;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use trace::{MASK, SpanUpdate};

use crate::live::Rules;

/// A shorter one is a placeholder for a server that needs no key.
const SHORTEST: usize = 8;

#[derive(Clone, Default)]
pub struct Secrets(Vec<String>);

fn names_a_credential(name: &str) -> bool {
    let name = name.to_lowercase();
    ["authorization", "key", "token", "secret"].iter().any(|word| name.ends_with(word)) && !name.contains("idempotency")
}

impl Secrets {
    /// Leaves out those that `rules` mask, whose real values a journal keeps sealed.
    pub fn of(headers: &HeaderMap, url: &str, rules: Option<&Rules>) -> Self {
        let in_headers = headers.iter().filter(|(name, _)| names_a_credential(name.as_str()));
        // The credential follows its scheme, as in `Bearer …`.
        let mut secrets: Vec<String> =
            in_headers.filter_map(|(_, value)| Some(value.to_str().ok()?.rsplit(' ').next()?.into())).collect();
        if let Ok(url) = reqwest::Url::parse(url) {
            let in_query = url.query_pairs().filter(|(name, _)| names_a_credential(name));
            secrets.extend(in_query.map(|(_, value)| value.into_owned()).chain(url.password().map(Into::into)));
        }
        secrets
            .retain(|secret| secret.len() >= SHORTEST && rules.is_none_or(|rules| rules.redactor.text(secret) != MASK));
        Self(secrets)
    }

    pub fn mask_text(&self, text: &mut String) {
        for secret in &self.0 {
            if text.contains(secret) {
                *text = text.replace(secret, MASK);
            }
        }
    }

    fn mask_value(&self, value: &mut Value) {
        match value {
            Value::String(text) => self.mask_text(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask_value(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.mask_value(field)),
            _ => {}
        }
    }

    pub fn mask_update(&self, update: &mut SpanUpdate) {
        let values = [&mut update.input, &mut update.output].into_iter().flatten();
        values.chain(update.attributes.iter_mut().flat_map(|it| it.values_mut())).for_each(|it| self.mask_value(it));
        let texts = [&mut update.error, &mut update.task].into_iter().flatten();
        texts.chain(&mut update.warnings).for_each(|text| self.mask_text(text));
    }

    pub fn masked<T: Serialize + DeserializeOwned>(&self, whole: T) -> T {
        let Some(mut json) = serde_json::to_value(&whole).ok().filter(|_| !self.0.is_empty()) else { return whole };
        self.mask_value(&mut json);
        serde_json::from_value(json).unwrap_or(whole)
    }
}
