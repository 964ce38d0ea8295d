//! One agent's loop: ask the model, run the tools it calls, and go on until it answers or meets a limit.

use std::time::Duration;

use futures::future::join_all;
use serde_json::{Value, json};
use trace::{
    Kind, SpanUpdate,
    chat::{Message, ToolCall},
    format,
};

use super::{
    journal::ROOT,
    model_step::{self, Ask},
    run::{Run, Stop},
    tool_step,
    tools::{Outcome, Toolbox},
};
use crate::config::{Agent, Limits, Runner};

const REASONING: &str =
    "Use `think` to plan before you act, and `analyze` to check a result. Correct yourself when you were wrong.";
const NO_RESULT: &str = "The turn was stopped before this call had a result.";

/// Where in the turn a step's spans go.
#[derive(Clone)]
pub struct Place {
    pub parent: String,
    pub agent: String,
    pub in_member: bool,
}

impl Place {
    pub fn top(agent: &str) -> Self {
        Self { parent: ROOT.into(), agent: agent.into(), in_member: false }
    }

    pub fn within(&self, parent: &str) -> Self {
        Self { parent: parent.into(), ..self.clone() }
    }

    pub fn id(&self, name: &str) -> String {
        if self.parent == ROOT { name.into() } else { format!("{}.{name}", self.parent) }
    }

    pub fn span(&self, run: &Run, name_in_id: &str, kind: Kind, name: &str) -> SpanUpdate {
        run.span(&self.id(name_in_id), &self.parent, kind, name, &self.agent)
    }
}

/// Time spent paused does not count: the clock starts again when a run resumes.
pub async fn within_time<T>(
    run: &Run,
    place: &Place,
    limits: Limits,
    work: impl Future<Output = Result<T, Stop>>,
) -> Result<T, Stop> {
    let step = place.id("timeout");
    let error =
        format!("Stopped at the time limit of {} (`max_seconds`).", format::duration(Some(limits.seconds * 1e3)));
    if run.recorded::<bool>(&step).is_none() {
        match tokio::time::timeout(Duration::try_from_secs_f64(limits.seconds).unwrap_or(Duration::MAX), work).await {
            Ok(outcome) => return outcome,
            Err(_) => run.record(&step, &true, run.endings_within(&place.parent, &error)).await,
        }
    }
    Err(Stop::Failed(error))
}

pub fn check_cost(limits: Limits, spent_usd: f64) -> Result<(), Stop> {
    match limits.cost_usd.filter(|&limit| spent_usd >= limit) {
        Some(limit) => Err(Stop::Failed(format!(
            "Stopped at the cost limit of ${limit} (`max_cost_usd`), having spent {}.",
            format::usd(Some(spent_usd))
        ))),
        None => Ok(()),
    }
}

pub async fn converse(run: &Run, place: &Place, agent: &Agent, messages: Vec<Value>) -> Result<String, Stop> {
    within_time(run, place, agent.limits, iterate(run, place, agent, messages)).await
}

fn system_message(run: &Run, agent: &Agent) -> Option<Value> {
    let state = agent.state.then(|| format!("The state, which `set_state` changes: {}", run.state().to_json()));
    let parts = [Some(agent.instructions.clone()), agent.reasoning.then(|| REASONING.into()), state];
    let text =
        parts.into_iter().flatten().filter(|part| !part.is_empty()).reduce(|all, part| format!("{all}\n\n{part}"));
    text.map(|text| json!({"role": "system", "content": text}))
}

async fn iterate(run: &Run, place: &Place, agent: &Agent, mut messages: Vec<Value>) -> Result<String, Stop> {
    let (toolbox, problems) = Toolbox::open(&run.agents, &run.config, agent).await;
    for (server, problem) in problems {
        let span = place.span(run, &format!("mcp-{server}"), Kind::Tool, &server);
        run.show(vec![span.clone(), run.ending(&span.id, Some(&problem))]).await;
    }
    let (tools, mut spent_usd) = (toolbox.definitions(), 0.0);
    for number in 1..=agent.limits.iterations {
        let iteration = place.span(run, &format!("i{number}"), Kind::Iteration, &format!("Iteration {number}"));
        let (id, inside) = (iteration.id.clone(), place.within(&iteration.id));
        run.show(vec![SpanUpdate { reused: run.reused(&id), ..iteration }]).await;
        let end = |reason: &str, error: Option<&str>| {
            run.show(vec![SpanUpdate { exit_reason: Some(reason.into()), ..run.ending(&id, error) }])
        };

        let sent: Vec<Value> = system_message(run, agent).into_iter().chain(messages.iter().cloned()).collect();
        let ask = Ask { model: &agent.model, messages: &sent, tools: &tools, speaks: true };
        let reply = match model_step::call(run, &inside, ask).await {
            Err(Stop::Failed(error)) => {
                end("errored", Some(&error)).await;
                return Err(Stop::Failed(error));
            }
            other => other?,
        };
        spent_usd += reply.cost_usd.filter(|_| run.reused(&inside.id("llm")).is_none()).unwrap_or(0.0);
        if number == 1 && agent.limits.cost_usd.is_some() && reply.cost_usd.is_none() {
            tracing::warn!(
                "`max_cost_usd` cannot apply: {:?} reports no usage, or has no price under [prices]",
                reply.model
            );
        }

        let calls = Message::read(&reply.message, "assistant").tool_calls;
        let said = trace::chat::text(&reply.message);
        let results = call_tools(run, &inside, &reply.message, &calls, &toolbox).await?;
        messages.extend([reply.message].into_iter().chain(results));

        if calls.is_empty() {
            end("message_sent", None).await;
            return Ok(said);
        }
        let team_limits = if let Runner::Team(team) = &run.request.runner { team.limits } else { agent.limits };
        let team_spend = *run.spent_usd.lock();
        let budget = check_cost(agent.limits, spent_usd).and_then(|()| check_cost(team_limits, team_spend));
        end(if budget.is_ok() && number < agent.limits.iterations { "continued" } else { "tool_called" }, None).await;
        budget?;
    }
    let limit = format::count(agent.limits.iterations.into(), "iteration");
    Err(Stop::Failed(format!("Stopped at the limit of {limit} (`max_iterations`) with no answer.")))
}

/// Returns a message for each call. The conversation remembers each result as it comes, so after a stop or a crash the model
/// still knows what was done.
async fn call_tools(
    run: &Run,
    place: &Place,
    reply: &Value,
    calls: &[ToolCall],
    toolbox: &Toolbox,
) -> Result<Vec<Value>, Stop> {
    let state = &run.state();
    let first_result = (!place.in_member).then(|| {
        let history = &mut run.after.lock().history;
        history.push(reply.clone());
        history.extend(calls.iter().map(|call| Outcome::failed(NO_RESULT).to_message(&call.id)));
        history.len() - calls.len()
    });
    if first_result.is_some() && !calls.is_empty() {
        run.remember().await;
    }
    let steps = calls.iter().enumerate().map(|(index, call)| async move {
        let outcome = tool_step::call(run, place, index, call, toolbox, state).await?;
        let message = outcome.to_message(&call.id);
        run.after.lock().state.apply(&outcome.state);
        if let Some(first) = first_result {
            run.after.lock().history[first + index] = message.clone();
            run.remember().await;
        }
        Ok((outcome.state, message))
    });
    let outcomes = join_all(steps).await;
    // Again in the order of the calls, so that the state does not depend on which was faster.
    outcomes.iter().flatten().for_each(|(change, _)| run.after.lock().state.apply(change));
    Ok(settle(outcomes)?.into_iter().map(|(_, message)| message).collect())
}

/// The results of work done in parallel. If any part was cancelled or waits, so does the whole.
pub fn settle<T>(outcomes: Vec<Result<T, Stop>>) -> Result<Vec<T>, Stop> {
    let stops = outcomes.iter().filter_map(|outcome| outcome.as_ref().err());
    match stops.max_by_key(|stop| (matches!(stop, Stop::Cancelled), matches!(stop, Stop::Paused))) {
        Some(stop) => Err(stop.clone()),
        None => outcomes.into_iter().collect(),
    }
}
