//! The totals.

use leptos::prelude::*;
use trace::{format, insights::Insights};

use super::links::Links;

pub fn tiles(insights: &Insights, links: &Links) -> impl IntoView + use<> {
    let total = &insights.total;
    let tile = |name: &'static str, figure: String, note: String, more: &[(&str, &str)]| {
        let target = (figure != "0").then(|| links.to(more));
        (figure != format::UNKNOWN).then(|| {
            view! {
                <a class="tile" href=target>
                    <span class="label">{name}</span>
                    <span class="figure">{figure}</span>
                    <span class="muted small">{note}</span>
                </a>
            }
        })
    };
    let number = |count: u64| format::number(Some(count));
    let unpriced = (total.unpriced_calls > 0)
        .then(|| format!("leaves out {}", format::count(total.unpriced_calls, "unpriced call")));
    let has_both = total.cost_usd.is_some();
    let cost_notes = [
        total.credits.filter(|_| has_both).map(|credits| format!("and {}", format::credits(credits))),
        unpriced,
        insights.simulated.then(|| "simulated".into()),
    ];
    let cost = format::spend(total.cost_usd, total.unpriced_calls > 0, total.credits.filter(|_| !has_both));
    let users = if total.users > 0 { format::count(total.users, "user") } else { String::new() };
    let failed_steps = format!("{} with a failed step", number(total.turns_with_failed_steps));
    let output = total.output_tokens.map(|tokens| format!("{} output", number(tokens))).unwrap_or_default();
    let precision = if insights.rounded { "; both within\u{a0}1%" } else { "" };
    let p95 = |ms| format!("p95 {}{precision}", format::duration(ms));
    let tiles = vec![
        tile("Turns", number(total.turns), users, &[]),
        tile("Failed turns", number(total.failed_turns), failed_steps, &[("status", "error")]),
        tile(
            "Flagged turns",
            number(total.flagged_turns),
            format::percent(total.flagged_turns, total.turns),
            &[("has", "flag")],
        ),
        tile("Cost", cost, format::known(cost_notes.into_iter().flatten(), "; "), &[("sort", "cost")]),
        tile("Input tokens", format::number(total.input_tokens), output, &[("sort", "cost")]),
        tile(
            "Latency, p50",
            format::duration(total.latency_ms.p50),
            p95(total.latency_ms.p95),
            &[("sort", "duration")],
        ),
        tile("First token, p50", format::duration(total.ttft_ms.p50), p95(total.ttft_ms.p95), &[("sort", "duration")]),
    ];
    view! { <div class="tiles">{tiles}</div> }
}
