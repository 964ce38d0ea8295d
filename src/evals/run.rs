//! Runs a saved test.

use std::sync::Arc;

use serde::Deserialize;
use trace::{Image, Status, message::Role};

use super::{
    expectations::unmet_expectations,
    file::{Recorded, SavedTest, Trigger},
    model_calls,
    results::changed_results,
    toml_json::Json,
    verdict::{Verdict, outage},
};
use crate::{
    agent::{Agents, NewTurn, RealTools, Recording, Rehearsal, new_id, new_request},
    config::{Config, Model, Protocol, Runner},
    journal::{Context, Entry, Fired, Journal, Outcome, Request, State, ToolCallRecord, chat_message},
    live::View,
    playback::{self, Playback, PlayedReply, PlayedTool, Purpose, Rewrite},
    refusal::Refusal,
};

fn state_in(json: Option<&Json>) -> Result<State, Refusal> {
    let state = json.map(|json| State::deserialize(&json.0)).transpose();
    Ok(state.map_err(|error| Refusal::Invalid(format!("`state` is not valid: {error}")))?.unwrap_or_default())
}

fn recording(recorded: &Recorded) -> Result<Recording, Refusal> {
    let json = |field: &Option<Json>| field.as_ref().map(|json| json.0.clone());
    let rejected = recorded.error.as_ref().is_some_and(|error| error.starts_with(Outcome::REJECTED));
    // A model is told only how many images there were.
    let blank_image = Image { mime_type: "image/png".into(), data: String::new() };
    let outcome = Outcome {
        error: recorded.error.clone(),
        rejected,
        state: state_in(recorded.state.as_ref())?,
        message: recorded.direct_message.clone(),
        edited_arguments: json(&recorded.edited_arguments),
        images: vec![blank_image; recorded.image_count.unwrap_or(0).into()],
        ..Outcome::of(json(&recorded.result))
    };
    let call = ToolCallRecord {
        name: recorded.tool.clone(),
        arguments: json(&recorded.arguments).unwrap_or_default(),
        outcome,
    };
    Ok(Recording { call, is_pinned: recorded.pinned.unwrap_or(rejected) })
}

pub(super) async fn run_turn(agents: &Arc<Agents>, turn: NewTurn) -> Result<String, Refusal> {
    let turn_id = agents.start(turn).await?;
    agents.wait(&turn_id, |status| status != Status::Running).await?;
    Ok(turn_id)
}

/// How the tests of one command are run.
#[derive(Clone, Default)]
pub struct Mode {
    /// In place of each file's own.
    pub agent: Option<String>,
    pub real_tools: RealTools,
    pub is_offline: bool,
    pub judge_model: Option<Model>,
    /// Of the run that the turns are to be stored in.
    pub label: Option<String>,
}

/// `None` if there is nothing to judge.
pub(super) fn judge_model(
    statements: &[String],
    named: Option<&Model>,
    config: &Config,
) -> Result<Option<Model>, Refusal> {
    if statements.is_empty() {
        return Ok(None);
    }
    if statements.iter().any(|statement| statement.trim().is_empty()) {
        return Err(Refusal::invalid("a statement of `judge` is empty"));
    }
    let no_model = || Refusal::invalid("`judge` needs a model: give `judge_model`, or --judge-model, as PROVIDER:NAME");
    let model = named.or(config.judge_model.as_ref()).ok_or_else(no_model)?;
    config.check_model(model).map_err(Refusal::invalid)?;
    Ok(Some(model.clone()))
}

fn playback_of(test: &SavedTest, recordings: &[Recording], mode: &Mode) -> Result<Playback, Refusal> {
    if mode.is_offline && test.model_calls.is_empty() {
        return Err(Refusal::invalid("--offline needs [[model_calls]], which this test lacks; save its turn again"));
    }
    let reply = |recorded| PlayedReply { recorded, is_reused: true, may_be_skipped: true };
    let tool = |Recording { call, is_pinned }: &Recording| {
        let mut call = call.clone();
        call.outcome.is_given = *is_pinned && !call.outcome.rejected;
        PlayedTool { call, is_reused: true, is_edited: false }
    };
    let purpose =
        Purpose::Test { is_offline: mode.is_offline, has_real_tools: !matches!(mode.real_tools, RealTools::None) };
    let replies = model_calls::read(&test.model_calls)?.into_iter().map(reply).collect();
    Ok(Playback::new(purpose, replies, recordings.iter().map(tool).collect(), Rewrite::default()))
}

pub async fn run(agents: &Arc<Agents>, test: &SavedTest, mode: &Mode) -> Result<Verdict, Refusal> {
    let config = agents.host.config();
    let no_agent =
        || Refusal::invalid("this test names no `agent`; pass --agent NAME, of an agent in the configuration");
    let entry = config
        .entry(Some(mode.agent.as_ref().or(test.agent.as_ref()).ok_or_else(no_agent)?))
        .map_err(Refusal::not_found)?;
    if mode.is_offline && matches!(entry.runner, Runner::Remote(_)) {
        return Err(Refusal::Invalid(format!(
            "{} is a remote agent, whose model calls --offline cannot answer",
            entry.name
        )));
    }
    let judge = judge_model(&test.expect.judge, mode.judge_model.as_ref().or(test.judge_model.as_ref()), &config)?;
    let recordings: Vec<Recording> = test.recorded.iter().map(recording).collect::<Result<_, _>>()?;
    let recorded_calls: Vec<ToolCallRecord> = recordings.iter().map(|recording| recording.call.clone()).collect();
    let playback = Arc::new(playback_of(test, &recordings, mode)?);
    let compares_results = test.expect.same_results == Some(true) && playback.has_real_tools();
    let rehearsal = Arc::new(Rehearsal::new(recordings, mode.real_tools.clone()));
    let request = Request { user_id: test.user_id.clone(), ..new_request(entry, new_id(), test.message.clone()) };
    let history: Vec<_> = test.history.iter().map(|message| chat_message(&message.0)).collect();

    // Agno keeps a session's history itself, so the only way to give it one is to say it all again.
    if matches!(&entry.runner, Runner::Remote(remote) if remote.protocol == Protocol::Agno) {
        for earlier in history.iter().filter(|message| message.role == Role::User) {
            run_turn(agents, Request { text: earlier.text(), ..request.clone() }.into()).await?;
        }
    }
    let mut journal = Journal::default();
    journal.add(Entry::Before(Context {
        history,
        state: state_in(test.state.as_ref())?,
        isolated: true,
        ..Context::default()
    }));
    let fired = |it: &Trigger| Fired { name: it.name.clone(), event: it.event.clone(), payload: it.payload.0.clone() };
    let request = Request {
        trigger: test.trigger.as_ref().map(fired),
        images: test.images.clone(),
        test_run: mode.label.clone(),
        ..request
    };
    let turn_id = run_turn(
        agents,
        NewTurn { journal, rehearsal: Some(rehearsal.clone()), playback: Some(playback.clone()), ..request.into() },
    )
    .await?;

    let live = agents.live();
    let (turn, spans) = live.whole(&turn_id, View::Shown).await?.ok_or_else(|| Refusal::no_turn(&turn_id))?;
    let journal = Journal::load_masked(live, &turn_id).await?;
    // What an agent answers as a tool is a model's text, which no recording can be held against.
    let is_agents = |id: &String| spans.iter().any(|it| it.span.parent_id.as_ref() == Some(id) && it.span.is_member());
    let calls = playback::tool_calls(&spans, &journal).into_iter().filter(|(detail, _)| !is_agents(&detail.span.id));
    let calls: Vec<ToolCallRecord> = calls.map(|(_, call)| call).collect();
    // After a miss, every expectation fails for that one reason.
    let mut failures = playback.failures();
    if playback.miss().is_none() {
        failures.extend(unmet_expectations(&test.expect, &turn, &spans, &journal));
    }
    failures.extend(changed_results(&recorded_calls, &calls, compares_results));

    let redactor = &live.rules().redactor;
    let mut notes = [rehearsal.notes(), playback.notes(), turn.warnings.clone()].concat();
    notes.iter_mut().chain(&mut failures).for_each(|text| redactor.string(text));
    if matches!(entry.runner, Runner::Remote(_)) {
        notes.push(format!("{} is a remote agent, so its tools really run", entry.name));
    }
    if !failures.is_empty() {
        // A failed tool is often why the answer differs.
        let tools = spans.iter().map(|detail| &detail.span).filter(|span| span.kind.is_tool_call());
        notes.extend(tools.filter_map(|span| {
            Some(format!("{} failed: {}", span.name, span.error_preview.as_ref()?.lines().next()?))
        }));
        notes.extend(test.note.clone());
    }
    let is_failure_asked_for = test.expect.status == Some(Status::Error) || playback.miss().is_some();
    let outage = outage(&turn, &spans).filter(|_| !is_failure_asked_for);
    let mut verdict = Verdict::of_turn(turn);
    verdict.notes = notes;
    match outage {
        Some(cause) => verdict.errors.push(cause),
        None => verdict.failures = failures,
    }
    if let Some(model) = judge.as_ref().filter(|_| verdict.errors.is_empty()) {
        verdict.add_judgements(&agents.host, model, &test.expect.judge, &spans).await?;
    }
    verdict.keep_on_turn(&agents.host).await?;
    Ok(verdict)
}
