//! What a model's tokens cost: the user's own prices, or else those of the genai-prices project.

use std::{
    collections::HashMap,
    sync::LazyLock,
    time::{Duration, SystemTime},
};

use genai_prices::{Calculator, PriceRequest, UsageKey};
use regex::Regex;
use serde::Deserialize;
use trace::{Cost, Time, Usage};

/// USD per million tokens.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    pub cached_input: Option<f64>,
    pub cache_write: Option<f64>,
}

impl Price {
    pub fn cost(&self, usage: &Usage) -> Cost {
        let cached = usage.cached_tokens.unwrap_or(0);
        let written = usage.cache_write_tokens.unwrap_or(0);
        let fresh = usage.input_tokens.unwrap_or(0).saturating_sub(cached + written);
        let input = fresh as f64 * self.input
            + cached as f64 * self.cached_input.unwrap_or(self.input)
            + written as f64 * self.cache_write.unwrap_or(self.input);
        let output = usage.output_tokens.unwrap_or(0) as f64 * self.output;
        rounded(input / 1e6, output / 1e6)
    }
}

/// To whole trillionths, which hides the noise of floating point.
fn rounded(input_usd: f64, output_usd: f64) -> Cost {
    let round = |usd: f64| (usd * 1e12).round() / 1e12;
    Cost { input_usd: round(input_usd), output_usd: round(output_usd) }
}

#[derive(Deserialize)]
struct Period {
    from: Option<Time>,
    price: Price,
    long: Option<LongContext>,
}

#[derive(Deserialize)]
struct LongContext {
    above: u64,
    price: Price,
}

static NEWER: LazyLock<HashMap<String, Vec<Period>>> = LazyLock::new(|| {
    let table: HashMap<String, _> = toml::from_str(include_str!("newer_prices.toml")).expect("the table is valid");
    table.into_iter().map(|(name, periods)| (spelling(&name), periods)).collect()
});

/// A provider before the name, and a date or alias after it, do not change the model. Any other suffix does.
static DECORATED: LazyLock<Regex> = LazyLock::new(|| {
    let provider = r"(?:.*/|[a-z]+:|(?<bedrock>(?:[a-z]+-)?anthropic-))?";
    let version = r"(?:[-@]20\d\d-?\d\d-?\d\d|-latest|@default)?(?:-v\d(?::\d)?)?";
    Regex::new(&format!("^{provider}(?<name>.+?){version}$")).expect("the pattern is valid")
});

/// Amazon Bedrock writes a region and a vendor before the name, with dots.
static ON_BEDROCK: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^(?:[a-z-]+\.)?[a-z]+\.[a-z]").expect("the pattern is valid"));

fn spelling(name: &str) -> String {
    name.trim().to_lowercase().replace('.', "-")
}

#[derive(Default)]
pub struct Prices {
    configured: HashMap<String, Price>,
}

impl Prices {
    pub fn with(configured: impl IntoIterator<Item = (String, Price)>) -> Self {
        let configured = configured.into_iter().map(|(name, price)| (spelling(&name), price));
        Self { configured: configured.collect() }
    }

    /// The cost of a call made at that time.
    pub fn cost(&self, model: &str, usage: &Usage, at: Time) -> Option<Cost> {
        if let Some(price) = self.configured(model) {
            return Some(price.cost(usage));
        }
        listed_cost(model.trim(), usage, at).or_else(|| newer_cost(model, usage, at))
    }

    fn configured(&self, model: &str) -> Option<&Price> {
        if self.configured.is_empty() {
            return None;
        }
        let exact = spelling(model);
        self.configured.get(&exact).or_else(|| self.configured.get(&DECORATED.captures(&exact)?["name"]))
    }
}

fn listed_cost(model: &str, usage: &Usage, at: Time) -> Option<Cost> {
    let counts = [
        (UsageKey::INPUT_TOKENS, usage.input_tokens),
        (UsageKey::CACHE_READ_TOKENS, usage.cached_tokens),
        (UsageKey::CACHE_WRITE_TOKENS, usage.cache_write_tokens),
        (UsageKey::OUTPUT_TOKENS, usage.output_tokens),
    ];
    let mut tokens = genai_prices::Usage::new();
    for (key, count) in counts {
        if let Some(count) = count {
            tokens.insert(key, count as f64);
        }
    }
    let time = SystemTime::UNIX_EPOCH + Duration::from_micros(at.micros().max(0) as u64);
    let price = listings(model).into_iter().find_map(|(provider, name)| {
        let request = PriceRequest::new(name, &tokens).with_timestamp(time);
        let request = match provider {
            Some(provider) => request.with_provider_id(provider),
            None => request,
        };
        Calculator::bundled().calculate(&request).ok()
    })?;
    // A model that is billed by the minute or the image has no price for its tokens, and that is not a price of 0.
    (price.input_price + price.output_price > 0.0).then(|| rounded(price.input_price, price.output_price))
}

/// The providers and names that a model may be listed under, likeliest first.
fn listings(model: &str) -> Vec<(Option<&str>, &str)> {
    // A router's name or an ARN may come before Bedrock's own name, and the price list has some without their version.
    let last_segment = model.rsplit('/').next().unwrap_or(model);
    if ON_BEDROCK.is_match(last_segment) {
        let unversioned = last_segment.rsplit_once("-v").map_or(last_segment, |(name, _)| name);
        return vec![(Some("aws"), last_segment), (Some("aws"), unversioned)];
    }
    let is_provider = |name| matches!(Calculator::bundled().find_provider(Some(name), None), Ok(Some(_)));
    match model.split_once(['/', ':']) {
        Some(("models", name)) => vec![(Some("google"), name)],
        Some((provider, name)) if is_provider(provider) => vec![(Some(provider), name), (Some("openrouter"), model)],
        // Such as `llama3:8b`, on the user's own machine.
        Some(_) => Vec::new(),
        None if model.starts_with("text-embedding-") => vec![(Some("openai"), model)],
        None => vec![(None, model)],
    }
}

fn newer_cost(model: &str, usage: &Usage, at: Time) -> Option<Cost> {
    let exact = spelling(model);
    // Bedrock has regional rates of its own.
    let parts = DECORATED.captures(&exact).filter(|parts| parts.name("bedrock").is_none())?;
    let period = NEWER.get(&parts["name"])?.iter().rfind(|period| period.from <= Some(at))?;
    let long = period.long.as_ref().filter(|long| usage.input_tokens > Some(long.above));
    Some(long.map_or(period.price, |long| long.price).cost(usage))
}

#[cfg(test)]
mod tests {
    use super::*;

    const TODAY: &str = "2026-12-30T12:00:00Z";

    fn input_cost(prices: &Prices, model: &str, tokens: u64, day: &str) -> Option<f64> {
        let usage = Usage { input_tokens: Some(tokens), ..Usage::default() };
        prices.cost(model, &usage, day.parse().unwrap()).map(|cost| cost.input_usd)
    }

    #[test]
    fn a_name_has_its_models_price_however_a_cloud_spells_it() {
        for (model, tokens, cost) in [
            ("gpt-4o", 1_000, Some(0.0025)),
            ("GPT-4o-2024-08-06", 1_000, Some(0.0025)),
            ("openai/gpt-4o", 1_000, Some(0.0025)),
            ("openai:gpt-4o", 1_000, Some(0.0025)),
            ("azure/gpt-5.4", 1_000, Some(0.0025)),
            ("claude-3.5-sonnet", 1_000, Some(0.003)),
            ("vertex_ai/claude-opus-5@default", 1_000, Some(0.005)),
            ("models/gemini-3.5-flash", 1_000, Some(0.0015)),
            ("us.anthropic.claude-sonnet-4-6", 1_000, Some(0.0033)),
            ("claude-haiku-5-5", 50_000, Some(0.005)),
            ("claude-haiku-5-5", 150_000, Some(0.075)),
            ("gpt-6.2-sol-2026-11-17", 200_000, Some(0.4)),
            ("gpt-6.2-sol", 300_000, Some(1.2)),
            ("gpt-4o-ultra", 1_000, None),
            ("my-gpt-4o", 1_000, None),
            ("deepseek-r1:8b", 1_000, None),
            ("meta-llama/Llama-3.1-8B-Instruct", 1_000, None),
        ] {
            assert_eq!(input_cost(&Prices::default(), model, tokens, TODAY), cost, "{model}");
        }
    }

    #[test]
    fn a_call_costs_what_it_did_on_its_day() {
        let on = |day| input_cost(&Prices::default(), "o3", 1_000, day);
        assert_eq!((on("2025-05-01T00:00:00Z"), on(TODAY)), (Some(0.01), Some(0.002)));
    }

    #[test]
    fn a_newer_model_is_listed_here_only_while_the_library_lacks_it() {
        let names: toml::Table = toml::from_str(include_str!("newer_prices.toml")).unwrap();
        let usage = Usage { input_tokens: Some(1_000), ..Usage::default() };
        for name in names.keys() {
            assert_eq!(listed_cost(name, &usage, TODAY.parse().unwrap()), None, "{name}");
        }
    }

    #[test]
    fn a_configured_price_comes_first_and_may_be_zero() {
        let free = Price { input: 0.0, output: 0.0, cached_input: None, cache_write: None };
        assert_eq!(input_cost(&Prices::with([("gpt-4o".into(), free)]), "gpt-4o-2024-08-06", 1_000, TODAY), Some(0.0));
    }

    #[test]
    fn cached_tokens_are_a_share_of_the_input_unless_they_exceed_it() {
        for input in [1_000, 100] {
            let usage = Usage { input_tokens: Some(input), cached_tokens: Some(900), ..Usage::default() };
            let cost = Prices::default().cost("gpt-4o", &usage.normalized().unwrap(), TODAY.parse().unwrap());
            assert_eq!(cost.unwrap().input_usd, 0.001375);
        }
    }
}
