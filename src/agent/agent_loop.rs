//! One agent's loop: ask the model, run the tools it calls, and go on until it answers or meets a limit.

use futures::{
    FutureExt,
    future::{BoxFuture, join_all},
};
use trace::{
    Kind, SpanUpdate, TeamRole, format,
    message::{Message, Request, Role},
};

use super::{
    limits::within_time,
    model_step::{self, Ask, Speaker},
    place::Place,
    run::{Run, Spend, Stop, settle},
    tool_step::{self, Asked},
    tools::{Toolbox, result_message},
};
use crate::{
    config::Runner,
    journal::{AgentRecipe, Entry, Limits, ModelCall, Outcome, Recipe, State, StepId},
};

const REASONING: &str =
    "Use `think` to plan before you act, and `analyze` to check a result. Correct yourself when you were wrong.";
const NO_RESULT: &str = "The turn was stopped before this call had a result.";

/// Returns the agent's answer.
pub async fn converse(run: &Run, place: &Place, agent: &AgentRecipe, history: Vec<Message>) -> Result<String, Stop> {
    let work = async {
        let toolbox = open_toolbox(run, place, agent).await?;
        let mut conversation = Conversation { run, place, agent, toolbox, history, spend: Spend::default() };
        for number in 1..=agent.limits.iterations {
            if let Some(answer) = conversation.iterate(number).await? {
                return Ok(answer);
            }
        }
        let limit = format::count(agent.limits.iterations.into(), "iteration");
        Err(Stop::Failed(format!("Stopped at the limit of {limit} (`max_iterations`) with no answer.")))
    };
    within_time(run, &place.parent, agent.limits, work).await
}

/// An agent as a tool. Like a team's member, it knows only its task, and shares the caller's state.
fn delegate<'a>(run: &'a Run, call: &'a StepId, name: &'a str, task: String) -> BoxFuture<'a, Result<Outcome, Stop>> {
    let work = async move {
        let Ok(Runner::Agent(agent)) = run.config.entry(Some(name)).map(|entry| &entry.runner) else {
            return Ok(Outcome::failed(format!("`{name}` is no longer an agent in the configuration.")));
        };
        let step = call.agent();
        let opening = run.opening(&step, call, Kind::Agent, name, name);
        run.show(vec![SpanUpdate { input: Some(task.as_str().into()), role: Some(TeamRole::Member), ..opening }])
            .await?;
        let place = Place { parent: step.clone(), agent: name.into(), in_member: true };
        let outcome = match converse(run, &place, &agent.into(), vec![Message::new(Role::User, task)]).await {
            Ok(answer) => Outcome::of(answer),
            Err(Stop::Failed(error)) => Outcome::failed(error),
            Err(other) => return Err(other),
        };
        let output = Some(outcome.result.clone()).filter(|_| outcome.error.is_none());
        run.show(vec![SpanUpdate { output, ..run.ending(&step, outcome.error.as_deref()) }]).await?;
        Ok(Outcome { state: state_written_within(run, &step), ..outcome })
    };
    work.boxed()
}

/// A replay skips the steps within a call that has its result, so the result must carry their effects.
fn state_written_within(run: &Run, step: &StepId) -> State {
    let mut written = State::default();
    for entry in run.state().journal.entries() {
        if let Entry::Tool(within, call) = entry
            && within.is_within(step)
        {
            for (all, (_, changes)) in written.scopes_mut().into_iter().zip(call.outcome.state.scopes()) {
                all.extend(changes.clone());
            }
        }
    }
    written
}

/// A server whose tools cannot be listed gets a failed card, and the agent goes on without them.
async fn open_toolbox(run: &Run, place: &Place, agent: &AgentRecipe) -> Result<Toolbox, Stop> {
    if let Recipe::Trace(trace) = &run.request.recipe {
        return Ok(Toolbox::of_trace(&trace.tools));
    }
    let (toolbox, problems) = Toolbox::open(&run.host.connections, &run.config, agent).await;
    for (server, problem) in problems {
        let step = place.parent.child(&format!("mcp-{server}"));
        run.show(vec![place.opening(run, &step, Kind::Tool, &server), run.ending(&step, Some(&problem))]).await?;
    }
    Ok(toolbox)
}

struct Conversation<'a> {
    run: &'a Run,
    place: &'a Place,
    agent: &'a AgentRecipe,
    toolbox: Toolbox,
    history: Vec<Message>,
    /// This agent's own, where the run's covers a whole team.
    spend: Spend,
}

impl Conversation<'_> {
    /// Returns the answer, if the model gave one.
    async fn iterate(&mut self, number: u32) -> Result<Option<String>, Stop> {
        let run = self.run;
        let step = self.place.parent.child(&format!("i{number}"));
        let opening = self.place.opening(run, &step, Kind::Iteration, &format!("Iteration {number}"));
        run.show(vec![SpanUpdate { reused: Some(run.is_reused(&step)), ..opening }]).await?;

        let inside = self.place.within(&step);
        let reply = match self.ask_model(&inside).await {
            Err(Stop::Failed(error)) => {
                self.end_iteration(&step, "errored", Some(&error)).await?;
                return Err(Stop::Failed(error));
            }
            other => other?,
        };
        let (results, tools_usd) = self.call_tools(&inside, &reply).await?;
        self.spend.usd += tools_usd;
        run.state().spend.usd += tools_usd;
        if results.is_empty() {
            self.end_iteration(&step, "message_sent", None).await?;
            return Ok(Some(reply.message.text()));
        }
        self.history.push(reply.message);
        self.history.extend(results);

        let budget = self.check_budgets(Spend::check);
        let goes_on = budget.is_ok() && number < self.agent.limits.iterations;
        self.end_iteration(&step, if goes_on { "continued" } else { "tool_called" }, None).await?;
        budget.map(|()| None)
    }

    async fn end_iteration(&self, step: &StepId, reason: &str, error: Option<&str>) -> Result<(), Stop> {
        self.run.show(vec![SpanUpdate { exit_reason: Some(reason.into()), ..self.run.ending(step, error) }]).await
    }

    fn check_budgets(&self, check: fn(&Spend, Limits) -> Result<(), Stop>) -> Result<(), Stop> {
        check(&self.spend, self.agent.limits)?;
        match &self.run.request.recipe {
            Recipe::Team(team) => check(&self.run.state().spend, team.limits),
            // Its limit also covers the agents that it has as tools.
            Recipe::Agent(first) => check(&self.run.state().spend, first.limits),
            _ => Ok(()),
        }
    }

    fn system_message(&self) -> Option<Message> {
        let mut paragraphs = vec![self.agent.instructions.clone()];
        if self.agent.reasoning {
            paragraphs.push(REASONING.into());
        }
        if self.agent.state {
            let lead = if self.agent.writable_scopes.is_empty() {
                "The state"
            } else {
                "The state, which `set_state` changes"
            };
            paragraphs.push(format!("{lead}: {}", self.run.state().after.state.to_json()));
        }
        paragraphs.retain(|paragraph| !paragraph.is_empty());
        if paragraphs.is_empty() { None } else { Some(Message::new(Role::System, paragraphs.join("\n\n"))) }
    }

    async fn ask_model(&mut self, place: &Place) -> Result<ModelCall, Stop> {
        let request = Request {
            messages: self.system_message().into_iter().chain(self.history.iter().cloned()).collect(),
            tools: self.toolbox.specs(),
            settings: self.agent.settings.clone(),
        };
        let ask = Ask { model: &self.agent.model, request: &request, speaks_to: Speaker::User };
        let reply = model_step::call(self.run, place, ask).await?;
        if !self.run.is_reused(&place.parent.model_call()) {
            self.spend.add(&reply);
        }
        if reply.message.calls().next().is_some() {
            self.check_budgets(Spend::check_known)?;
        }
        Ok(reply)
    }

    /// Returns a message for each call, and what the tools say that they cost. The conversation remembers each result as it comes, so after a stop or a crash
    /// the model still knows what was done.
    async fn call_tools(&self, place: &Place, reply: &ModelCall) -> Result<(Vec<Message>, f64), Stop> {
        let run = self.run;
        let state = &run.state().after.state.clone();
        let first_result = if place.in_member { None } else { Some(self.remember_reply(&reply.message).await?) };
        let steps = reply.message.calls().enumerate().map(|(index, call)| async move {
            let asked =
                Asked { step: place.parent.tool_call(index), call, is_imported: reply.is_imported, state, delegate };
            let outcome = tool_step::call(run, place, &self.toolbox, asked).await?;
            let message = result_message(&outcome, &call.id);
            run.state().after.state.apply(&outcome.state);
            if let Some(first) = first_result {
                run.state().after.history[first + index] = message.clone();
                run.remember().await?;
            }
            let usd = outcome.cost_usd.filter(|_| !run.is_reused(&place.parent.tool_call(index))).unwrap_or(0.0);
            Ok((outcome.state, (message, usd)))
        });
        let outcomes = join_all(steps).await;
        // Again in the order of the calls, so that the state does not depend on which was faster.
        for (change, _) in outcomes.iter().flatten() {
            run.state().after.state.apply(change);
        }
        let (messages, costs): (Vec<Message>, Vec<f64>) =
            settle(outcomes)?.into_iter().map(|(_, result)| result).unzip();
        Ok((messages, costs.into_iter().sum()))
    }

    /// Adds the reply to the conversation, with a stand-in for each result. Returns the position of the first of those.
    async fn remember_reply(&self, reply: &Message) -> Result<usize, Stop> {
        let first_result = {
            let history = &mut self.run.state().after.history;
            history.push(reply.clone());
            let first_result = history.len();
            history.extend(reply.calls().map(|call| result_message(&Outcome::failed(NO_RESULT), &call.id)));
            first_result
        };
        if reply.calls().next().is_some() {
            self.run.remember().await?;
        }
        Ok(first_result)
    }
}
