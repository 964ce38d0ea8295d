//! A `command` agent's turn: starts the program behind a proxy of its own, and takes its output as the answer.

use std::{io::Write, sync::Arc, time::Duration};

use formats::{
    text::decode_lossy,
    traffic::{Place, Reach},
};
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use trace::{
    SpanUpdate, format,
    message::{Message, Role},
};

use super::{
    demo,
    process::{self, Exited, LARGEST_OUTPUT},
    run::{CUT_OFF, Run, Stop},
};
use crate::{
    config::{Program, Runner},
    journal::StepId,
    proxy::{LiveHost, PrivatePort, Proxy, Settings, Upstream},
};

const TICK: Duration = Duration::from_millis(50);
const ENDED_FIRST: &str = "The program ended before this call had a result.";
const NO_CALLS: &str = "The program made no model call that agent-steps saw. Check that it takes its base URL from OPENAI_BASE_URL, ANTHROPIC_BASE_URL or GOOGLE_GEMINI_BASE_URL.";
const HAS_CHANGED: &str =
    "If the program has changed since that turn, fork from the turn's first card to run it afresh.";
const FELL_SHORT: &str = "The program ended without making all the model calls that came before the fork's step, so it did not take the same course.";

pub async fn drive(run: &Run) -> Result<String, Stop> {
    let entry = run.config.entry(Some(&run.request.agent)).map_err(Stop::failed)?;
    let Runner::Program(program) = &entry.runner else {
        return Err(Stop::Failed(format!("`{}` is no longer a `command` agent in the configuration.", entry.name)));
    };
    let step = StepId::root().child("program");
    if run.state().journal.has_started(&step) {
        return Err(Stop::failed(CUT_OFF));
    }
    let _working = run.begin_work()?;
    run.mark_started(&step, Vec::new()).await?;

    let stop = run.live().closing.child_token();
    let _stops_reporting = stop.drop_guard_ref();
    let host =
        LiveHost { live: run.host.live.clone(), own_turn: Some(run.turn_id.clone()), project: run.project.clone() };
    let proxy = Proxy::start(Arc::new(host), settings(run), stop.clone());
    let outcome = watch(run, program, &proxy).await;
    proxy.end_program(ENDED_FIRST).await;
    proxy.flush(Duration::MAX).await;

    if let Some(miss) = run.playback.as_ref().and_then(|playback| playback.miss()) {
        let is_fork = run.request.fork.is_some();
        return Err(Stop::Failed(if is_fork { format!("{miss}\n{HAS_CHANGED}") } else { miss.to_string() }));
    }
    let answer = answer_of(run, program, outcome?, &proxy).await?;
    run.state().after.history.push(Message::new(Role::Assistant, &answer));
    Ok(answer)
}

fn settings(run: &Run) -> Settings {
    let place = Place {
        turn_id: run.turn_id.clone(),
        span_id: StepId::root().to_string(),
        root_id: StepId::root().to_string(),
        conversation_id: run.request.conversation_id.clone(),
        agent: Some(run.request.agent.clone()),
        within: Vec::new(),
    };
    Settings {
        step_mode: run.request.step_mode,
        playback: run.playback.clone(),
        rules: Some(run.live().rules()),
        ..Settings::new(Reach::Turn(place), demo::FOR_PROXY)
    }
}

/// Only its owner can read it, and it is deleted with the turn's end.
fn messages_file(run: &Run) -> std::io::Result<NamedTempFile> {
    let history = run.state().after.history.clone();
    let spoken = history.iter().filter(|message| message.role != Role::Tool && !message.text().is_empty());
    let messages: Value = spoken.map(|message| json!({"role": message.role, "content": message.text()})).collect();
    let mut file = tempfile::Builder::new().prefix("agent-steps-messages-").suffix(".json").tempfile()?;
    file.write_all(messages.to_string().as_bytes())?;
    Ok(file)
}

/// Runs the program until it ends, its time runs out, or it leaves its recording.
async fn watch(run: &Run, program: &Program, proxy: &Arc<Proxy>) -> Result<Exited, Stop> {
    let unprepared = |error: std::io::Error| Stop::Failed(format!("The program could not be prepared: {error}."));
    let mut command = program.command.clone();
    let upstreams = Upstream::of_program(&command.env, &run.config.providers);
    let port = PrivatePort::open(proxy.clone(), upstreams).await.map_err(unprepared)?;
    let messages = messages_file(run).map_err(unprepared)?;
    command.env.extend(port.variables(&command.env));
    command.env.insert("AGENT_STEPS_MESSAGES".into(), messages.path().display().to_string());
    command.env.insert("AGENT_STEPS_CONVERSATION".into(), run.request.conversation_id.clone());

    let missed = run.playback.as_ref().map(|playback| playback.missed.clone()).unwrap_or_default();
    tokio::select! {
        exited = process::run(&command, run.request.user_text()) => {
            let exited = exited.map_err(Stop::failed)?;
            Ok(Exited { errors: port.without_secret(&exited.errors), ..exited })
        }
        () = missed.cancelled() => Err(Stop::Cancelled),
        () = use_up(program.seconds, proxy) => {
            let limit = format::duration(Some(program.seconds * 1e3));
            Err(Stop::Failed(format!("Stopped at the time limit of {limit} (`max_seconds`).")))
        }
    }
}

/// The time that the program waits for a person does not count.
async fn use_up(seconds: f64, proxy: &Proxy) {
    let mut ticks = tokio::time::interval(TICK);
    let mut used = Duration::ZERO;
    while used.as_secs_f64() <= seconds {
        ticks.tick().await;
        if !proxy.is_holding() {
            used += TICK;
        }
    }
}

async fn answer_of(run: &Run, program: &Program, exited: Exited, proxy: &Proxy) -> Result<String, Stop> {
    if let Some(failure) = exited.failure(&program.command) {
        return Err(Stop::Failed(failure));
    }
    if exited.status.is_none() {
        return Err(Stop::Failed(format!(
            "The program wrote more than {} MiB, and was stopped.",
            LARGEST_OUTPUT >> 20
        )));
    }
    if run.playback.as_ref().is_some_and(|playback| playback.fell_short()) {
        return Err(Stop::failed(FELL_SHORT));
    }
    let update = SpanUpdate {
        attributes: exited.last_words().and_then(|errors| json!({"stderr": errors}).as_object().cloned()),
        warnings: if proxy.has_seen_requests() { Vec::new() } else { vec![NO_CALLS.into()] },
        ..run.update(&StepId::root())
    };
    run.show(vec![update]).await?;
    Ok(decode_lossy(&exited.output).trim().into())
}
