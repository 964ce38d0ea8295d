//! What a model's tokens cost.

use std::{collections::HashMap, sync::LazyLock};

use regex::Regex;
use serde::Deserialize;
use trace::{Cost, Usage};

/// USD per million tokens.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    pub cached_input: Option<f64>,
    pub cache_write: Option<f64>,
}

impl Price {
    pub fn cost(&self, usage: &Usage) -> Cost {
        let (cached, written) = (usage.cached_tokens.unwrap_or(0), usage.cache_write_tokens.unwrap_or(0));
        let fresh = usage.input_tokens.unwrap_or(0).saturating_sub(cached + written);
        let input = fresh as f64 * self.input
            + cached as f64 * self.cached_input.unwrap_or(self.input)
            + written as f64 * self.cache_write.unwrap_or(self.input);
        let usd = |millionths: f64| (millionths * 1e6).round() / 1e12;
        Cost { input_usd: usd(input), output_usd: usd(usage.output_tokens.unwrap_or(0) as f64 * self.output) }
    }
}

static BUILT_IN: LazyLock<HashMap<String, Price>> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct Table {
        models: HashMap<String, Price>,
    }
    let table: Table = toml::from_str(include_str!("prices.toml")).expect("the price table is valid");
    table.models.into_iter().map(|(name, price)| (spelling(&name), price)).collect()
});

/// A provider before the name, and a date or alias after it, do not change the model. Any other suffix does.
static DECORATED: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"^(?:.*/|[a-z]+:|(?:[a-z]+-)?anthropic-)?(.+?)(?:[-@]20\d\d-?\d\d-?\d\d|-latest)?(?:-v\d:\d)?$";
    Regex::new(pattern).expect("the pattern is valid")
});

fn spelling(name: &str) -> String {
    name.trim().to_lowercase().replace('.', "-")
}

#[derive(Default)]
pub struct Prices {
    configured: HashMap<String, Price>,
}

impl Prices {
    pub fn with(configured: impl IntoIterator<Item = (String, Price)>) -> Self {
        let undecorated = |name: &str| name.strip_prefix("openai:").or(name.strip_prefix("anthropic:")).map(spelling);
        let entry = |(name, price): (String, Price)| (undecorated(&name).unwrap_or_else(|| spelling(&name)), price);
        Self { configured: configured.into_iter().map(entry).collect() }
    }

    pub fn cost(&self, model: &str, usage: &Usage) -> Option<Cost> {
        let exact = spelling(model);
        let find = |table: &HashMap<String, Price>| match table.is_empty() {
            true => None,
            false => table.get(&exact).or_else(|| table.get(DECORATED.captures(&exact)?.get(1)?.as_str())).copied(),
        };
        find(&self.configured).or_else(|| find(&BUILT_IN)).map(|price| price.cost(usage))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn input_cost(model: &str, input: u64, cached: u64) -> Option<f64> {
        let usage = Usage { input_tokens: Some(input), cached_tokens: Some(cached), ..Usage::default() };
        Prices::default().cost(model, &usage.normalized().unwrap()).map(|cost| cost.input_usd)
    }

    #[test]
    fn dates_and_providers_resolve_but_a_longer_name_is_another_model() {
        for name in ["gpt-4o", "GPT-4o-2024-08-06", "openai/gpt-4o", "openai:gpt-4o"] {
            assert_eq!(input_cost(name, 1_000_000, 0), Some(2.5), "{name}");
        }
        for name in ["claude-3.5-sonnet", "claude-3-5-sonnet-latest", "us.anthropic.claude-3-5-sonnet-20241022-v2:0"] {
            assert_eq!(input_cost(name, 1_000_000, 0), Some(3.0), "{name}");
        }
        for name in ["gpt-4o-ultra", "gpt-4o-2", "gpt-4o-mini-tts", "my-gpt-4o"] {
            assert_eq!(input_cost(name, 1_000_000, 0), None, "{name}");
        }
    }

    #[test]
    fn cached_tokens_are_a_share_of_the_input_unless_they_exceed_it() {
        assert_eq!(input_cost("gpt-4o", 1_000, 900), Some(0.001375));
        assert_eq!(input_cost("gpt-4o", 100, 900), Some(0.001375));
    }
}
