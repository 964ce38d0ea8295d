//! One prompt over many turns, as a stored run. No tool runs: each answers from its turn's trace.

use std::sync::Arc;

use futures::{StreamExt, stream};
use trace::{
    Status,
    commands::{Fork, TryPrompt},
    evals::{Run, RunRecord},
};

use super::{
    run::{judge_model, run_turn},
    verdict::{Verdict, outage},
};
use crate::{
    agent::{Agents, RealTools, Rehearsal, new_id},
    config::Model,
    debug,
    live::{View, now},
    refusal::Refusal,
};

const AT_ONCE: usize = 4;
const MOST_ATTEMPTS: usize = 2_000;
const LONGEST_LABEL: usize = 100;

pub fn check_label(label: &str) -> Result<(), Refusal> {
    let is_plain = !label.contains(char::is_control) && label.trim() == label && !label.chars().all(|c| c == '.');
    if is_plain && label.chars().count() <= LONGEST_LABEL {
        return Ok(());
    }
    Err(Refusal::Invalid(format!(
        "a run's label has 1 to {LONGEST_LABEL} characters, on one line and with no space at its ends"
    )))
}

/// Returns the run as it begins. It goes on in the background.
pub async fn try_prompt(agents: &Arc<Agents>, mut asked: TryPrompt) -> Result<Run, Refusal> {
    check_label(&asked.label)?;
    let mut seen = std::collections::HashSet::new();
    asked.turn_ids.retain(|id| seen.insert(id.clone()));
    let repeat = asked.repeat.unwrap_or(1);
    if !(1..=MOST_ATTEMPTS).contains(&asked.turn_ids.len().saturating_mul(repeat as usize)) {
        return Err(Refusal::invalid("choose at least one turn; the turns times `repeat` may be at most 2,000"));
    }
    let config = agents.host.config();
    let parse = |name: &Option<String>| name.as_deref().map(str::parse::<Model>).transpose().map_err(Refusal::invalid);
    parse(&asked.model)?.iter().try_for_each(|model| config.check_model(model)).map_err(Refusal::invalid)?;
    let judge = judge_model(&asked.judge, parse(&asked.judge_model)?.as_ref(), &config)?;
    let baseline = match &asked.baseline {
        Some(label) => Some(agents.live().finished_run(label).await?.ok_or_else(|| Refusal::no_run(label))?.id),
        None => None,
    };
    let record = RunRecord {
        id: new_id(),
        label: Some(asked.label.clone()),
        started_at: now(),
        baseline,
        repeat,
        cases: asked.turn_ids.iter().map(|id| (id.clone(), 1.0)).collect(),
        note: asked.instructions.clone(),
    };
    agents.live().put_run(record.clone()).await?;
    let work = run_all(agents.clone(), record.id.clone(), asked, judge);
    tokio::spawn(agents.live().closing.clone().run_until_cancelled_owned(work));
    Ok(Run::of(record, Vec::new()))
}

/// Deleting the run stops it.
async fn run_all(agents: Arc<Agents>, run_id: String, asked: TryPrompt, judge: Option<Model>) {
    let tries: Vec<(String, u32)> = (1..=asked.repeat.unwrap_or(1))
        .flat_map(|number| asked.turn_ids.iter().map(move |id| (id.clone(), number)))
        .collect();
    let (agents, run_id, asked, judge) = (&agents, &run_id, &asked, judge.as_ref());
    let live = agents.live();
    let attempt = |(turn_id, number): (String, u32)| async move {
        if !live.has_run(run_id).await? {
            return Ok(());
        }
        let verdict = try_one(agents, &turn_id, asked, judge).await.unwrap_or_else(Verdict::of_error);
        let attempt = verdict.attempt(&turn_id, number);
        if !live.put_attempt(run_id, attempt.clone()).await? {
            live.delete_test_turns(Vec::from_iter(attempt.turn_id)).await?;
        }
        Ok::<_, Refusal>(())
    };
    let mut outcomes = stream::iter(tries).map(attempt).buffer_unordered(AT_ONCE);
    while let Some(outcome) = outcomes.next().await {
        if let Err(error) = outcome {
            tracing::warn!(%error, "an attempt of a run could not be stored");
        }
    }
}

async fn try_one(
    agents: &Arc<Agents>,
    original_id: &str,
    asked: &TryPrompt,
    judge: Option<&Model>,
) -> Result<Verdict, Refusal> {
    let change = Fork { instructions: asked.instructions.clone(), model: asked.model.clone(), ..Fork::default() };
    let mut new = debug::retrial(&agents.host, original_id, change).await?;
    new.request.test_run = Some(asked.label.clone());
    new.rehearsal = Some(Arc::new(Rehearsal::new(Vec::new(), RealTools::None)));
    if let Some(settings) = &asked.settings {
        new.request.recipe.agents_mut().iter_mut().for_each(|agent| agent.settings = settings.clone());
    }
    let turn_id = run_turn(agents, new).await?;
    let (turn, spans) = agents.live().whole(&turn_id, View::Shown).await?.ok_or_else(|| Refusal::no_turn(&turn_id))?;
    let failure = turn.error.clone().filter(|_| turn.status != Status::Ok);
    let outage = outage(&turn, &spans);
    let mut verdict = Verdict::of_turn(turn);
    match (failure, judge) {
        _ if outage.is_some() => verdict.errors.extend(outage),
        (Some(error), _) => verdict.failures.push(error),
        (None, Some(model)) => verdict.add_judgements(&agents.host, model, &asked.judge, &spans).await?,
        (None, None) => {}
    }
    verdict.keep_on_turn(&agents.host).await?;
    Ok(verdict)
}
