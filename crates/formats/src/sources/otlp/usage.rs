//! Token counts, however a sender names and divides them.

use serde_json::Value;
use trace::Usage;

use crate::json::Loose;

const INPUT: [&str; 7] =
    ["input_tokens", "prompt_tokens", "input", "inputTokens", "promptTokens", "promptTokenCount", "prompt_token_count"];
const OUTPUT: [&str; 7] = [
    "output_tokens",
    "completion_tokens",
    "output",
    "outputTokens",
    "completionTokens",
    "candidatesTokenCount",
    "candidates_token_count",
];
const TOTAL: [&str; 5] = ["total_tokens", "total", "totalTokens", "totalTokenCount", "total_token_count"];
const DETAILS: [&str; 6] = [
    "prompt_tokens_details",
    "input_tokens_details",
    "input_token_details",
    "completion_tokens_details",
    "output_tokens_details",
    "output_token_details",
];
const CACHED: [&str; 10] = [
    "cached_tokens",
    "cache_read",
    "cache_read_input_tokens",
    "cacheReadInputTokens",
    "cachedInputTokens",
    "cached_prompt_tokens",
    "cachedContentTokenCount",
    "cached_content_token_count",
    "input_cache_read",
    "input_cached_tokens",
];
const CACHE_WRITE: [&str; 5] = [
    "cache_write_tokens",
    "cache_creation",
    "cache_creation_input_tokens",
    "cacheWriteInputTokens",
    "input_cache_creation",
];
const REASONING: [&str; 7] = [
    "reasoning_tokens",
    "reasoning",
    "reasoningTokens",
    "thoughtsTokenCount",
    "thoughts_token_count",
    "output_reasoning",
    "output_reasoning_tokens",
];

/// From an object such as a provider's `usage`.
pub fn read(counts: &Value, model: Option<&str>) -> Option<Usage> {
    let places = || [counts].into_iter().chain(DETAILS.iter().filter_map(|name| counts.get(name)));
    let share = |names: &[&str]| places().find_map(|place| names.iter().find_map(|name| place[name].count()));
    let usage = Usage {
        input_tokens: counts.field(&INPUT).count(),
        output_tokens: counts.field(&OUTPUT).count(),
        cached_tokens: share(&CACHED),
        cache_write_tokens: share(&CACHE_WRITE),
        reasoning_tokens: share(&REASONING),
    };
    let has = |names: &[&str]| !counts.field(names).is_null();
    match counts.field(&TOTAL).count() {
        Some(total) => with_total(usage, Some(total), model),
        // Langfuse's own counts never overlap, and Anthropic's input leaves the cache out.
        None if has(&["input"]) => usage.with_cache_added().with_reasoning_added().normalized(),
        None if has(&["cache_read_input_tokens", "cache_creation_input_tokens"]) => {
            usage.with_cache_added().normalized()
        }
        None => usage.normalized(),
    }
}

/// A total above the input and output shows what the sender left out of them.
pub fn with_total(mut usage: Usage, total: Option<u64>, model: Option<&str>) -> Option<Usage> {
    let Some((input, output)) = usage.input_tokens.zip(usage.output_tokens) else { return usage.normalized() };
    let mut gap = total.unwrap_or(0).saturating_sub(input.saturating_add(output));
    let cache = usage.cache_tokens();
    if cache > 0 && (gap == cache || Some(gap) == cache.checked_add(usage.reasoning_tokens.unwrap_or(0))) {
        usage = usage.with_cache_added();
        gap -= cache;
    }
    // Claude's thinking is always in its output, so what is left out there is cache.
    let is_claude = model.is_some_and(|model| model.contains("claude"));
    if gap > 0 && is_claude {
        usage.input_tokens = usage.input_tokens.map(|tokens| tokens.saturating_add(gap));
    } else if gap > 0 {
        usage.reasoning_tokens = usage.reasoning_tokens.filter(|&tokens| tokens > 0).or(Some(gap));
        usage.output_tokens = Some(output.saturating_add(gap));
    }
    usage.normalized()
}
