//! Notices what there is to tell.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use trace::{
    Time, Turn, TurnFilter, format,
    insights::{Insights, Problem, ProblemKind},
    links, shorten,
};

use super::notice::{Notice, Occasion, name_of};
use crate::{
    agent::{Host, TurnNews},
    live::{Live, Summing, now},
    refusal::Refusal,
};

const HOUR_MS: f64 = 3_600_000.0;
const DAY_MS: f64 = 24.0 * HOUR_MS;
/// Adding the day's turns up may take one part in this many of the time.
const IDLE_RATIO: u32 = 30;
const SHORTEST_REST: Duration = Duration::from_secs(1);
const MOST_PROBLEMS_AN_HOUR: f64 = 20.0;
/// A known problem has jumped if the last hour has this many turns with it, at this many times the day's share.
const SURGE_TURNS: u64 = 10;
const SURGE_FACTOR: f64 = 3.0;

pub async fn pauses(host: Arc<Host>, mut news: TurnNews) {
    loop {
        for turn in news.next().await.iter().filter(|turn| !turn.waiting_calls.is_empty()) {
            if let Err(error) = tell_of_pauses(&host.live, turn).await {
                tracing::warn!(%error, "an alert could not be queued");
            }
        }
    }
}

async fn tell_of_pauses(live: &Live, turn: &Turn) -> Result<(), Refusal> {
    let spans = live.stored_turn(&turn.id).await?.map(|stored| stored.state.shown_spans()).unwrap_or_default();
    let who = turn.agents.first().or(turn.project.as_ref()).map(|name| format!(" in {name}")).unwrap_or_default();
    for call in spans.iter().filter(|span| span.pause.is_some() && span.awaits_decision(&spans)) {
        let text = format!("A call of {} is waiting for a person{who}.", call.name);
        let notice = Notice { event: Occasion::Paused, text, path: format!("/?turn={}", links::encode(&turn.id)) };
        notice.queue(live, &format!("paused {} {}", turn.id, call.id)).await?;
    }
    Ok(())
}

pub async fn figures(host: Arc<Host>, mut news: TurnNews) {
    let mut has_news = false;
    let mut rested_at = Instant::now();
    loop {
        has_news |= news.next().await.iter().any(|turn| turn.status.is_finished());
        if !has_news || Instant::now() < rested_at {
            continue;
        }
        has_news = false;
        let started = Instant::now();
        let budget = host.source.config().alerts.as_ref().and_then(|alerts| alerts.daily_budget_usd);
        for outcome in [tell_of_budget(&host.live, budget).await, tell_of_problems(&host.live).await] {
            if let Err(error) = outcome {
                tracing::warn!(%error, "the turns could not be checked for alerts");
                has_news = true;
            }
        }
        rested_at = Instant::now() + (started.elapsed() * IDLE_RATIO).clamp(SHORTEST_REST, Duration::from_secs(60));
    }
}

/// In UTC.
fn start_of_day(time: Time) -> Time {
    Time::from_micros(time.micros() - time.micros() % (DAY_MS as i64 * 1_000))
}

fn list_of(filters: &[(String, String)]) -> String {
    format!("/traces?{}", serde_urlencoded::to_string(filters).unwrap_or_default())
}

async fn tell_of_budget(live: &Live, budget: Option<f64>) -> Result<(), Refusal> {
    let Some(budget) = budget else { return Ok(()) };
    let today = start_of_day(now());
    let spent = live.cost_since(today).await?;
    if spent < budget {
        return Ok(());
    }
    let text =
        format!("Today's turns (UTC) have cost {}, and the daily budget is ${budget}.", format::usd(Some(spent)));
    let path = list_of(&[("from".into(), today.to_string()), ("sort".into(), "cost".into())]);
    Notice { event: Occasion::Budget, text, path }.queue(live, &format!("budget {budget} {today}")).await
}

async fn tell_of_problems(live: &Live) -> Result<(), Refusal> {
    let last_day = TurnFilter { from: Some(now().plus_ms(-DAY_MS)), ..TurnFilter::default() };
    let insights = live.insights(&last_day, Summing::default()).await?;
    for problem in &insights.problems {
        let Some((event, lead)) = news_in(live, problem, &insights).await? else { continue };
        if live.is_claimed(&name_of(&event)).await? {
            continue;
        }
        let hour = format!("problem alerts {:.13}", now().to_string());
        if live.sum(&hour).await? >= MOST_PROBLEMS_AN_HOUR {
            let text = "There are more problems than the 20 that are told of in an hour.".into();
            return Notice { event: Occasion::Problem, text, path: "/insights?range=24h".into() }
                .queue(live, &hour)
                .await;
        }
        live.add_to_sum(&hour, 1.0).await?;
        let path = list_of(&[&problem.filters[..], &[("forks".into(), "false".into())]].concat());
        Notice { event: Occasion::Problem, text: describe(lead, problem), path }.queue(live, &event).await?;
    }
    Ok(())
}

/// The name of the event, and the words that announce it.
async fn news_in(
    live: &Live,
    problem: &Problem,
    insights: &Insights,
) -> Result<Option<(String, &'static str)>, Refusal> {
    let key = format!("{:?}", problem.filters);
    if problem.kind == ProblemKind::Jump {
        // Its time and its limit shift as turns come, so only its project and its measure name it.
        let subject = (problem.filters.first(), problem.filters.last().map(|(measure, _)| measure));
        return Ok(Some((format!("jump {subject:?} {}", start_of_day(problem.first_seen)), "Jump")));
    }
    let before = TurnFilter::of_pairs(problem.filters.clone()).map_err(Refusal::invalid)?;
    let before = TurnFilter { to: Some(problem.first_seen), forks: Some(false), limit: Some(1), ..before };
    let as_new = format!("new {key}");
    if !live.is_claimed(&name_of(&as_new)).await? && live.turns(&before).await?.turns.is_empty() {
        return Ok(Some((as_new, "New problem")));
    }
    Ok(has_surged(problem, insights).then(|| (format!("surge {key} {}", start_of_day(now())), "More often")))
}

fn has_surged(problem: &Problem, insights: &Insights) -> bool {
    let hour_ago = now().plus_ms(-HOUR_MS);
    let split = insights.buckets.partition_point(|bucket| bucket.to <= hour_ago);
    let count = |range: std::ops::Range<usize>| {
        (
            problem.trend[range.clone()].iter().sum::<u64>(),
            insights.buckets[range].iter().map(|bucket| bucket.turns).sum::<u64>(),
        )
    };
    let (earlier, of_earlier) = count(0..split);
    let (recent, of_recent) = count(split..problem.trend.len());
    let is_known = problem.first_seen < hour_ago;
    is_known
        && recent >= SURGE_TURNS
        && recent as f64 * of_earlier as f64 >= SURGE_FACTOR * (earlier.max(1) * of_recent) as f64
}

fn describe(lead: &str, problem: &Problem) -> String {
    let users = if problem.users > 0 { format!(", {}", format::count(problem.users, "user")) } else { String::new() };
    let release =
        problem.first_release.as_ref().map(|release| format!(", first in release {release}")).unwrap_or_default();
    format!("{lead}: {} ({}{users}{release})", shorten(&problem.title, 300), format::count(problem.turns, "turn"))
}
