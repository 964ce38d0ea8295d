//! The figures by group, score, tool, model and agent.

use leptos::prelude::*;
use trace::{
    condition::exactly,
    format,
    insights::{Insights, Period, Row, ScoreRow},
    shorten,
};

use super::{
    charts::mean,
    links::{Links, group_filter},
};
use crate::ui::{
    clock,
    widgets::{Entry, SortedTable},
};

const MOST_SCORE_COLUMNS: usize = 4;

fn table(caption: String, columns: &[&str], rows: Vec<Vec<Entry>>) -> impl IntoView + use<> {
    let columns = columns.iter().map(ToString::to_string).collect();
    (!rows.is_empty()).then(|| view! { <SortedTable caption columns rows /> })
}

/// `key` is the filter that a row's name is a value of.
pub fn usage(caption: &str, key: &str, rows: &[Row], links: &Links) -> impl IntoView + use<> {
    const COLUMNS: [&str; 8] =
        ["Name", "Turns", "Calls", "Turns it failed in", "Time", "Time in a turn", "Tokens", "Cost"];
    // Most tools cost nothing.
    let has_spend = key != "tool" || rows.iter().any(|row| row.sum.cost_usd.or(row.sum.credits).is_some());
    let width = if has_spend { COLUMNS.len() } else { 6 };
    let row = |Row { turns, failed_turns, sum }: &Row| {
        let its = links.and(&[(key, &sum.name)]);
        let unpriced = if sum.unpriced_calls > 0 {
            format!("{} unpriced", format::number(Some(sum.unpriced_calls)))
        } else {
            String::new()
        };
        let cost = format::known([format::spend(sum.cost_usd, sum.unpriced_calls > 0, sum.credits), unpriced], ", ");
        let tokens = sum.input_tokens.unwrap_or(0) + sum.output_tokens.unwrap_or(0);
        let entries = [
            Entry::name(&sum.name).to(its.to_all()),
            Entry::count(*turns).to(its.to_all()),
            Entry::count(sum.api_calls),
            Entry::count(*failed_turns).to(links.to(&[(format!("failed_{key}"), &sum.name)])),
            Entry::figure(Some(sum.runtime_ms), format::duration),
            Entry::figure(Some(sum.runtime_ms / *turns as f64), format::duration),
            Entry::name(format::tokens(sum.input_tokens, sum.output_tokens)).sorted_by(Some(tokens as f64)),
            Entry::name(cost).sorted_by(sum.cost_usd.or(sum.credits)),
        ];
        entries[..width].to_vec()
    };
    table(caption.into(), &COLUMNS[..width], rows.iter().map(row).collect())
}

pub fn groups(key: &str, insights: &Insights, links: &Links) -> impl IntoView + use<> {
    let scores: Vec<&str> =
        insights.total.scores.iter().take(MOST_SCORE_COLUMNS).map(|score| score.name.as_str()).collect();
    let row = |group: &Period| {
        let its = links.and(&[group_filter(key, group.name.as_deref())]);
        let version = group.name.as_deref().filter(|_| key == "prompt").unwrap_or_default();
        let share = |count: u64, filter: (&str, &str)| {
            let text = if count > 0 {
                format!("{} ({})", format::number(Some(count)), format::percent(count, group.turns))
            } else {
                "0".into()
            };
            Entry::name(text).sorted_by(Some(count as f64 / group.turns as f64)).to(its.to(&[filter]))
        };
        let mut entries = vec![
            Entry::name(group.name.as_deref().map_or("(none)".into(), |name| shorten(name, 200)))
                .to(its.to(&[("version", version)])),
            Entry::count(group.turns).to(its.to_all()),
            Entry::count(group.users),
            share(group.failed_turns, ("status", "error")),
            share(group.flagged_turns, ("has", "flag")),
            Entry::figure(group.cost_usd.map(|cost| cost / group.turns as f64), format::usd),
            Entry::figure(group.latency_ms.p50, format::duration),
            Entry::figure(group.latency_ms.p95, format::duration),
            Entry::name(format!("{} {:.5}", clock::day(group.from), clock::of_day(group.from)))
                .sorted_by(Some(group.from.millis())),
        ];
        entries.extend(scores.iter().map(|score| Entry::figure(group.mean_of(score), mean)));
        entries
    };
    let mut columns = vec!["Name", "Turns", "Users", "Failed", "Flagged", "Cost of a turn", "p50", "p95", "First seen"];
    let headings: Vec<String> = scores.iter().map(|score| shorten(score, 24)).collect();
    columns.extend(headings.iter().map(String::as_str));
    table(format!("By {key}"), &columns, insights.groups.iter().map(row).collect())
}

/// Each score, followed by each of its values where those are few.
pub fn scores(insights: &Insights, links: &Links) -> impl IntoView + use<> {
    let rows = |score: &ScoreRow| {
        let key = format!("score.{}", score.name);
        let row = |name: String, turns: u64, target: String, average| {
            let share =
                Entry::name(format::percent(turns, score.turns)).sorted_by(Some(turns as f64 / score.turns as f64));
            vec![
                Entry::name(name).to(target.clone()),
                Entry::count(turns).to(target),
                share,
                Entry::figure(average, mean),
            ]
        };
        let mut rows =
            vec![row(score.name.clone(), score.turns, links.to(&[("has", &key)]), insights.total.mean_of(&score.name))];
        for (value, turns) in score.values.iter().filter(|(value, _)| !value.is_empty()) {
            rows.push(row(
                format!("{} = {value}", score.name),
                *turns,
                links.to(&[(&key, exactly(&key, value))]),
                None,
            ));
        }
        rows
    };
    table(
        "Scores".into(),
        &["Name", "Turns", "Of those scored", "Mean"],
        insights.scores.iter().flat_map(rows).collect(),
    )
}
