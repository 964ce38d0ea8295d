//! Figures as people read them, the same in the page and the terminal.

use crate::Turn;

pub const UNKNOWN: &str = "–";

pub fn usd(amount: Option<f64>) -> String {
    match amount {
        None => UNKNOWN.into(),
        Some(amount) if amount > 0.0 && amount < 0.00005 => "<$0.0001".into(),
        Some(amount) => format!("${amount:.4}"),
    }
}

/// With every digit that is known, for a figure that is shown rounded.
pub fn exact_usd(amount: Option<f64>) -> Option<String> {
    let digits = format!("{:.12}", amount?);
    Some(format!("${}", digits.trim_end_matches('0').trim_end_matches('.')))
}

pub fn credits(amount: f64) -> String {
    if amount > 0.0 && amount < 0.00005 { "<0.0001 credits".into() } else { format!("{amount:.4} credits") }
}

/// Dollars and credits are never added together. A trailing `+` marks a sum that leaves out unpriced calls.
pub fn spend(cost_usd: Option<f64>, incomplete: bool, spent_credits: Option<f64>) -> String {
    let dollars = format!("{}{}", usd(cost_usd), if incomplete && cost_usd.is_some() { "+" } else { "" });
    match (cost_usd, spent_credits) {
        (None, Some(amount)) => credits(amount),
        (Some(_), Some(amount)) => format!("{dollars} and {}", credits(amount)),
        (_, None) => dollars,
    }
}

pub fn turn_spend(turn: &Turn) -> String {
    spend(turn.cost_usd, turn.cost_incomplete, turn.credits)
}

/// A source with no times gets steps a microsecond apart, which is an order and not a duration.
pub fn duration(ms: Option<f64>) -> String {
    let Some(ms) = ms.filter(|&ms| ms >= 0.05) else { return UNKNOWN.into() };
    let seconds = (ms / 1e3).round() as u64;
    match ms {
        ..0.5 => "<1ms".into(),
        ..999.5 => format!("{ms:.0}ms"),
        ..59_950.0 => format!("{:.1}s", ms / 1e3),
        ..3_599_500.0 => format!("{}m {}s", seconds / 60, seconds % 60),
        _ => format!("{}h {}m", seconds / 3600, seconds / 60 % 60),
    }
}

pub fn number(value: Option<u64>) -> String {
    let Some(digits) = value.map(|value| value.to_string()) else { return UNKNOWN.into() };
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

pub fn tokens(input: Option<u64>, output: Option<u64>) -> String {
    match (input, output) {
        (None, None) => UNKNOWN.into(),
        (Some(_), None) => format!("{} tok in", number(input)),
        (None, Some(_)) => format!("{} tok out", number(output)),
        (Some(_), Some(_)) => format!("{} → {} tok", number(input), number(output)),
    }
}

pub fn bytes(size: usize) -> String {
    match size {
        ..1_000 => format!("{size} B"),
        1_000..1_000_000 => format!("{:.1} kB", size as f64 / 1e3),
        _ => format!("{:.1} MB", size as f64 / 1e6),
    }
}

pub fn count(amount: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(Some(amount)), if amount == 1 { "" } else { "s" })
}

/// Iterations, spend and duration. Sources that have no notion of a loop leave the first out.
pub fn totals(turn: &Turn, separator: &str) -> String {
    let iterations = if turn.iterations > 0 { count(turn.iterations, "iteration") } else { String::new() };
    known([iterations, turn_spend(turn), duration(turn.duration_ms)], separator)
}

/// Joins the figures that are known, and leaves the others out.
pub fn known(figures: impl IntoIterator<Item = String>, separator: &str) -> String {
    figures.into_iter().filter(|figure| !figure.is_empty() && figure != UNKNOWN).collect::<Vec<_>>().join(separator)
}

pub fn percent(part: u64, whole: u64) -> String {
    match 100.0 * part as f64 / whole as f64 {
        _ if whole == 0 => UNKNOWN.into(),
        share if part > 0 && share < 0.05 => "<0.1%".into(),
        share if part > 0 && part < whole && !(10.0..99.0).contains(&share) => format!("{:.1}%", share.min(99.9)),
        share => format!("{share:.0}%"),
    }
}
