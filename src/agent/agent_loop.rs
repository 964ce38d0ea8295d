//! One agent's loop: ask the model, run the tools it calls, and go on until it answers or meets a limit.

use futures::future::join_all;
use trace::{
    Kind, SpanUpdate, format,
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
use crate::journal::{AgentRecipe, Limits, ModelCall, Outcome, Recipe, StepId};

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
        let results = self.call_tools(&inside, &reply).await?;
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
            _ => Ok(()),
        }
    }

    fn system_message(&self) -> Option<Message> {
        let mut paragraphs = vec![self.agent.instructions.clone()];
        if self.agent.reasoning {
            paragraphs.push(REASONING.into());
        }
        if self.agent.state {
            paragraphs
                .push(format!("The state, which `set_state` changes: {}", self.run.state().after.state.to_json()));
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

    /// Returns a message for each call. The conversation remembers each result as it comes, so after a stop or a crash
    /// the model still knows what was done.
    async fn call_tools(&self, place: &Place, reply: &ModelCall) -> Result<Vec<Message>, Stop> {
        let run = self.run;
        let state = &run.state().after.state.clone();
        let first_result = if place.in_member { None } else { Some(self.remember_reply(&reply.message).await?) };
        let steps = reply.message.calls().enumerate().map(|(index, call)| async move {
            let asked = Asked { step: place.parent.tool_call(index), call, is_imported: reply.is_imported, state };
            let outcome = tool_step::call(run, place, &self.toolbox, asked).await?;
            let message = result_message(&outcome, &call.id);
            run.state().after.state.apply(&outcome.state);
            if let Some(first) = first_result {
                run.state().after.history[first + index] = message.clone();
                run.remember().await?;
            }
            Ok((outcome.state, message))
        });
        let outcomes = join_all(steps).await;
        // Again in the order of the calls, so that the state does not depend on which was faster.
        for (change, _) in outcomes.iter().flatten() {
            run.state().after.state.apply(change);
        }
        Ok(settle(outcomes)?.into_iter().map(|(_, message)| message).collect())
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
