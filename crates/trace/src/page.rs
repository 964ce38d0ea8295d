//! What a page's address says beyond its filters.

use crate::Time;

/// These say what is open on a page, and not which turns it lists.
pub const VIEW_KEYS: [&str; 16] = [
    "turn", "span", "compare", "view", "group", "raw", "find", "show", "follow", "replay", "group_by", "first",
    "second", "review", "version", "trying",
];
/// Each range's name, its label, and its hours.
pub const RANGES: [(&str, &str, f64); 4] = [
    ("1h", "Last hour", 1.0),
    ("24h", "Last 24 hours", 24.0),
    ("7d", "Last 7 days", 168.0),
    ("30d", "Last 30 days", 720.0),
];

/// The API's filters that a page's address stands for. A range such as the last hour ends `now`.
pub fn filters_in(mut pairs: Vec<(String, String)>, now: Time) -> Vec<(String, String)> {
    pairs.retain(|(key, value)| !VIEW_KEYS.contains(&key.as_str()) && !value.is_empty());
    let range = RANGES.iter().find(|(name, ..)| pairs.iter().any(|(key, value)| key == "range" && value == name));
    if let Some((.., hours)) = range {
        pairs.retain(|(key, _)| key != "range");
        if pairs.iter().all(|(key, _)| key != "from") {
            pairs.push(("from".into(), now.plus_ms(-hours * 3_600_000.0).to_string()));
        }
    }
    pairs
}
