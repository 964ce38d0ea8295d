//! What each tool answers, as plain text.

use serde_json::Value;
use trace::{
    NewScore, Turn, TurnDetail, TurnFilter, TurnPage,
    compare::{Comparison, Difference},
    evals::{Outcome, Run, RunList},
    format,
    insights::{Insights, Period, Problem, side_by_side},
    links,
};

use super::{
    arguments::{filter, id, in_link, whole_number},
    tools::MOST_TURNS,
};
use crate::cli::{client::Client, outcome::Result, terminal};

const DEFAULT_TURNS: u64 = 10;

pub async fn answer(client: &Client, tool: &str, arguments: &Value) -> Result<String> {
    let turn_path = || id(&arguments["turn_id"], "turn").map(|id| links::turn(&id));
    // Either an argument of its own, or a part of the link to the turn.
    let beside_turn = |name: &str, key: &str, link_key: &str| match arguments.get(name) {
        Some(given) => id(given, key),
        None => Ok(in_link(&arguments["turn_id"], link_key).ok_or_else(|| format!("`{name}` is required"))?),
    };
    let lines = match tool {
        "search_turns" => search(client, arguments).await?,
        "count_turns" => {
            let insights = insights(client, &filter(arguments, &Value::Null)?, arguments["group_by"].as_str()).await?;
            let groups = insights.groups.iter().map(|it| {
                format!(
                    "{}: {}",
                    it.name.as_deref().map_or("(none)".into(), |name| terminal::one_line(name, 200)),
                    figures(it)
                )
            });
            [figures(&insights.total)].into_iter().chain(groups).chain(insights.warnings.clone()).collect()
        }
        "list_problems" => {
            let insights = insights(client, &filter(arguments, &Value::Null)?, None).await?;
            let head = format!(
                "{} in {}",
                format::count(insights.problems.len() as u64, "problem"),
                format::count(insights.total.turns, "turn")
            );
            [head].into_iter().chain(insights.problems.iter().map(problem)).chain(insights.warnings.clone()).collect()
        }
        "compare_groups" => {
            let first = insights(client, &filter(arguments, &arguments["first"])?, None).await?;
            let second = insights(client, &filter(arguments, &arguments["second"])?, None).await?;
            let rows = side_by_side([&first, &second])
                .into_iter()
                .map(|row| format!("{}: {} | {}", row.measure, row.sides[0], row.sides[1]));
            ["Measure: first | second".into()].into_iter().chain(rows).collect()
        }
        "compare_turns" => {
            let path = format!(
                "{}/compare/{}",
                turn_path()?,
                links::encode(&beside_turn("other_turn_id", "turn", "compare")?)
            );
            comparison(&client.get_json(&path).await?)
        }
        "read_turn" => {
            let detail = TurnDetail::from_json(&client.get(&turn_path()?).await?)?;
            [summary(&detail.turn, 2_000), terminal::total_line(&detail.turn)]
                .into_iter()
                .chain(terminal::tree(&detail, false, true))
                .collect()
        }
        "read_span" => {
            let path = format!("{}/spans/{}", turn_path()?, links::encode(&beside_turn("span_id", "span", "span")?));
            let mut span: trace::Object = client.get_json(&path).await?;
            span.retain(|key, value| {
                !key.ends_with("_preview") && key != "images" && key != "gist" && !value.is_null()
            });
            vec![format!("{:#}", Value::from(span))]
        }
        "get_test" => vec![client.get(&format!("{}/test", turn_path()?)).await?],
        "read_run" => runs(client, arguments).await?,
        "score_turn" => {
            let text = |name: &str| arguments[name].as_str().map(String::from);
            let score = NewScore {
                name: text("name").unwrap_or_default(),
                value: arguments.get("value").cloned(),
                comment: text("comment"),
                span_id: text("span_id"),
                author: Some("assistant".into()),
            };
            // A score may wait for its turn, but an assistant's mistyped id must not pass for stored.
            client.get(&turn_path()?).await?;
            client.post(&format!("{}/scores", turn_path()?), &score).await?;
            vec!["Stored.".into()]
        }
        other => return Err(format!("there is no tool named {other}").into()),
    };
    Ok(lines.join("\n"))
}

async fn insights(client: &Client, filter: &TurnFilter, group_by: Option<&str>) -> Result<Insights> {
    client
        .get_json(&format!(
            "/api/v1/insights?group_by={}&{}",
            links::encode(group_by.unwrap_or_default()),
            filter.to_query()
        ))
        .await
}

async fn search(client: &Client, arguments: &Value) -> Result<Vec<String>> {
    let limit = whole_number(&arguments["limit"]).unwrap_or(DEFAULT_TURNS).min(MOST_TURNS);
    let filter = TurnFilter { limit: Some(limit as u32), ..filter(arguments, &Value::Null)? };
    let page: TurnPage = client.get_json(&format!("/api/v1/turns?{}", filter.to_query())).await?;
    if page.turns.is_empty() {
        return Ok(["No turn matches.".into()].into_iter().chain(page.warnings).collect());
    }
    let total =
        format!("{}{} in all", if page.total_is_estimate { "About " } else { "" }, format::count(page.total, "turn"));
    let more = page.next_cursor.map(|cursor| format!("There are more: pass cursor {cursor}"));
    Ok(page.turns.iter().map(|turn| summary(turn, 120)).chain(page.warnings).chain([total]).chain(more).collect())
}

fn summary(turn: &Turn, chars: usize) -> String {
    let listed = |items: Vec<String>| Some(items.join(", ")).filter(|text| !text.is_empty());
    let flag = |step: &trace::flags::FlaggedStep| format!("{} [span {}]", step.flag.as_str(), step.span_id);
    let score = |it: &trace::Score| {
        format!("{}={} {}", it.name, it.value_text().unwrap_or_default(), it.comment.as_deref().unwrap_or_default())
            .trim()
            .to_owned()
    };
    let texts = [
        ("message", turn.user_message.clone(), chars),
        ("answer", turn.final_text.clone(), chars),
        ("error", turn.error.clone(), chars),
        ("match", turn.snippet.clone(), chars),
        (
            "labels",
            listed(turn.labels().into_iter().map(|(name, value)| format!("{name}={value}")).collect()),
            2 * chars,
        ),
        ("flags", listed(turn.flagged_steps.iter().map(flag).collect()), chars),
        ("scores", listed(turn.scores.iter().map(score).collect()), chars),
    ];
    let lines = texts
        .into_iter()
        .filter_map(|(label, text, chars)| Some(format!("\n    {label}: {}", terminal::one_line(&text?, chars))));
    [terminal::turn_line(turn)].into_iter().chain(lines).collect()
}

fn figures(it: &Period) -> String {
    let counts = format!(
        "{}, {} failed, {} flagged, {}",
        format::count(it.turns, "turn"),
        it.failed_turns,
        it.flagged_turns,
        format::count(it.users, "user")
    );
    let latency = it.latency_ms.p50.map(|ms| format!("p50 {}", format::duration(Some(ms)))).unwrap_or_default();
    let scores =
        it.scores.iter().map(|score| format!("mean {} {:.2}", terminal::one_line(&score.name, 80), score.mean));
    format::known(
        [counts, format::spend(it.cost_usd, it.unpriced_calls > 0, it.credits), latency].into_iter().chain(scores),
        ", ",
    )
}

fn problem(it: &Problem) -> String {
    let facts = [
        format::count(it.turns, "turn"),
        format!("from {:.19}Z to {:.19}Z", it.first_seen.to_string(), it.last_seen.to_string()),
        it.first_release.as_ref().map(|release| format!("first in release {release}")).unwrap_or_default(),
        if it.users > 0 {
            format!("{} ({})", format::count(it.users, "user"), it.top_users.join(", "))
        } else {
            String::new()
        },
        format::usd(it.cost_usd),
    ];
    let filters = serde_urlencoded::to_string(&it.filters).unwrap_or_default();
    format!(
        "{}: {}\n    {}\n    filters: {filters}&forks=false",
        it.kind.as_str(),
        terminal::one_line(&it.title, 300),
        terminal::one_line(&format::known(facts, ", "), 600)
    )
}

fn difference(it: &Difference) -> String {
    let [first, second] = it
        .sides
        .each_ref()
        .map(|side| terminal::one_line(&side.iter().map(|piece| piece.text.as_str()).collect::<String>(), 1_000));
    format!("    {}:\n    - {first}\n    + {second}", it.label)
}

fn comparison(it: &Comparison) -> Vec<String> {
    let mut lines: Vec<String> =
        it.turns.iter().zip(["-", "+"]).map(|(turn, sign)| format!("{sign} {}", terminal::turn_line(turn))).collect();
    lines.extend([&it.history, &it.message, &it.answer, &it.error].into_iter().flatten().map(difference));
    for (at, pair) in it.pairs.iter().enumerate().filter(|(_, pair)| pair.diverges()) {
        let name = |step: &Option<trace::compare::Step>| {
            step.as_ref()
                .map_or("no such step".into(), |it| format!("{} {} [span {}]", it.kind.as_str(), it.name, it.span_id))
        };
        let lead = if it.first_divergence == Some(at) { "First divergence: " } else { "" };
        lines.push(format!("{lead}{} | {}", name(&pair.steps[0]), name(&pair.steps[1])));
        lines.extend(pair.differences.iter().map(difference));
    }
    if it.first_divergence.is_none() {
        lines.push("The steps are the same.".into());
    }
    lines
}

fn run_line(run: &Run) -> String {
    let passes = format!("{} of {} passed, {} errors", run.passed, run.runs, run.errors);
    let change = run.change.map(|change| format!("{} against its baseline", change.as_str())).unwrap_or_default();
    let state = if run.finished { String::new() } else { "not finished".into() };
    let figures = [passes, format::usd(run.cost_usd), format::duration(run.latency_ms), change, state];
    format!(
        "{} ({:.19}Z): {}",
        run.label.as_deref().unwrap_or_default(),
        run.started_at.to_string(),
        format::known(figures, ", ")
    )
}

async fn runs(client: &Client, arguments: &Value) -> Result<Vec<String>> {
    let Some(label) = arguments.get("label") else {
        let runs = client.get_json::<RunList>("/api/v1/evals").await?.runs;
        return Ok(if runs.is_empty() {
            vec!["No run is stored.".into()]
        } else {
            runs.iter().map(run_line).collect()
        });
    };
    let baseline =
        arguments["baseline"].as_str().map(String::from).or_else(|| in_link(label, "baseline")).unwrap_or_default();
    let mut run: Run = client
        .get_json(&format!("/api/v1/evals/{}?baseline={}", links::encode(&id(label, "run")?), links::encode(&baseline)))
        .await?;
    run.cases.sort_by_key(|case| (case.change, case.outcome() == Outcome::Passed));
    let case_line = |case: &trace::evals::Case| {
        let telling = case.attempts.iter().find(|it| it.outcome != Outcome::Passed).or(case.attempts.first());
        let where_to_look =
            telling.and_then(|it| it.turn_id.as_ref().map(|id| format!("see turn {id}")).or(it.error.clone()));
        let parts = [
            format!("{} of {} passed", case.passed, case.runs),
            case.change.map_or("", |it| it.as_str()).into(),
            where_to_look.unwrap_or_default(),
        ];
        format!("{}: {}", case.name, terminal::one_line(&format::known(parts, ", "), 400))
    };
    Ok([run_line(&run)].into_iter().chain(run.cases.iter().map(case_line)).collect())
}
