//! One tool call as a step: checked, paused if someone must decide, run at most once, and recorded.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use trace::{Decision, Kind, SpanUpdate, Status, Verdict, chat::ToolCall, shorten};

use super::{
    agent_loop::Place,
    debug_log,
    journal::{self, ROOT, TestMode, ToolRecord},
    run::{Run, Stop},
    state::State,
    tools::{Offer, Outcome, Toolbox},
    unmask::unmask,
};
use crate::live::Control;

/// With nothing else at work for this long, a paused run lets go of its task.
const IDLE: Duration = Duration::from_millis(50);
const RECHECK: Duration = Duration::from_secs(1);
const UNKNOWN_OUTCOME: &str = "This tool was cut off while it ran, so its outcome is unknown. It was not run again.";

/// The mark that a call has begun to run.
pub fn started_step(span_id: &str) -> String {
    format!("{span_id}.started")
}

pub fn decision_step(span_id: &str) -> String {
    format!("{span_id}.decision")
}

fn parse_arguments(text: &str) -> Result<Value, String> {
    match serde_json::from_str(if text.trim().is_empty() { "{}" } else { text }) {
        Ok(Value::Object(fields)) => Ok(fields.into()),
        Ok(_) => Err("The arguments must be a JSON object.".into()),
        Err(error) => Err(format!("The arguments are not valid JSON: {error}.")),
    }
}

pub async fn call(
    run: &Run,
    place: &Place,
    index: usize,
    call: &ToolCall,
    toolbox: &Toolbox,
    state: &State,
) -> Result<Outcome, Stop> {
    let (offer, parsed) = (toolbox.find(&call.name), parse_arguments(&call.arguments));
    let arguments = parsed.clone().unwrap_or_else(|_| call.arguments.as_str().into());
    let kind = offer.as_ref().map_or(Kind::Tool, |offer| offer.kind());
    let name = arguments["title"].as_str().filter(|_| kind == Kind::Reasoning).unwrap_or(&call.name);
    let opening = SpanUpdate {
        input: Some(arguments.clone()),
        note: (kind == Kind::Reasoning).then(|| call.name.clone()),
        attributes: journal::object(json!({"tool_call_id": call.id})),
        ..place.span(run, &format!("t{index}"), kind, if name.is_empty() { "tool" } else { name })
    };
    let id = opening.id.clone();

    if let Some(record) = run.recorded::<ToolRecord>(&id) {
        if let Some(fork) = run.request.fork.as_ref().filter(|_| run.reused(&id).is_some()) {
            let note = (fork.edited.as_ref() == Some(&id)).then(|| "result edited".into()).or(opening.note.clone());
            let input = run
                .agents
                .live
                .span(&fork.turn_id, &id)
                .await
                .ok()
                .flatten()
                .and_then(|original| original.payload.input);
            let opening = SpanUpdate { note, input: input.or(opening.input.clone()), ..opening };
            let updates = [opening].into_iter().chain(endings(run, place, &id, &record.outcome));
            run.show(updates.map(|update| SpanUpdate { reused: Some(true), ..update }).collect()).await;
        }
        return Ok(record.outcome);
    }

    let checked = offer.and_then(|offer| parsed.and_then(|arguments| offer.check(&arguments)).map(|()| offer));
    let (mut updates, outcome) = match checked {
        Ok(offer) => (Vec::new(), perform(run, place, opening, offer, &arguments, state).await?),
        Err(error) => (vec![opening], Outcome::failed(error)),
    };
    updates.extend(endings(run, place, &id, &outcome));
    let record = ToolRecord { name: call.name.clone(), arguments, outcome };
    run.record(&id, &record, updates).await;
    Ok(record.outcome)
}

fn endings(run: &Run, place: &Place, id: &str, outcome: &Outcome) -> Vec<SpanUpdate> {
    let mut ending = run.ending(id, outcome.error.as_deref());
    ending.status = if outcome.rejected { Some(Status::Cancelled) } else { ending.status };
    ending.output = outcome.error.is_none().then(|| outcome.result.clone());
    ending.images = (!outcome.images.is_empty()).then(|| outcome.images.clone());
    let direct_message = outcome.message.as_deref().map(|text| SpanUpdate {
        status: Some(Status::Ok),
        output: Some(text.into()),
        note: Some("direct".into()),
        ..run.span(&format!("{id}.message"), ROOT, Kind::Message, "message", &place.agent)
    });
    [ending].into_iter().chain(direct_message).collect()
}

async fn perform(
    run: &Run,
    place: &Place,
    mut opening: SpanUpdate,
    offer: &Offer,
    asked: &Value,
    state: &State,
) -> Result<Outcome, Stop> {
    let (id, started_step) = (opening.id.clone(), started_step(&opening.id));
    if run.recorded::<bool>(&started_step).is_some() {
        return Ok(Outcome::failed(UNKNOWN_OUTCOME));
    }
    if let Some(TestMode::Recorded(records)) = run.request.test.as_ref().filter(|_| offer.is_real()) {
        run.show(vec![opening]).await;
        return Ok(from_recording(run, records, &offer.name, asked));
    }

    let mut arguments = asked.clone();
    if must_pause(run, &id, offer).await {
        opening.attributes.get_or_insert_default().insert("parameters".into(), offer.parameters.clone());
        let decision = decided(run, &id, Some(SpanUpdate { status: Some(Status::Paused), ..opening.clone() })).await?;
        if decision.decision == Verdict::Reject {
            return Ok(Outcome::rejected(decision.reason.as_deref()));
        }
        if let Some(edited) = decision.input {
            let whole = unmask(&edited, asked, &run.agents.live.rules().redactor);
            match whole.and_then(|whole| offer.check(&whole).map(|()| whole)) {
                Ok(whole) => arguments = whole,
                Err(error) => return Ok(Outcome::failed(error)),
            }
        }
        opening.input = Some(arguments.clone());
    }

    let _working = run.begin_work()?;
    run.record(&started_step, &true, vec![opening]).await;
    let started = Instant::now();
    let mut outcome = offer.run(&run.agents, &arguments, state).await;
    outcome.edited_arguments = (arguments != *asked).then_some(arguments);
    debug_log::tool(run, place, &offer.name, &outcome, started.elapsed());
    Ok(outcome)
}

async fn must_pause(run: &Run, id: &str, offer: &Offer) -> bool {
    if run.request.test.is_some() || offer.kind() == Kind::Reasoning {
        return false;
    }
    let has_breakpoint = async || run.agents.breakpoints().await.is_ok_and(|tools| tools.contains(&offer.name));
    // A breakpoint that is removed during its pause must not let the call run undecided.
    let has_paused = run.recorded::<bool>(&format!("{id}.paused")).is_some();
    offer.needs_approval || run.request.step_mode || has_paused || has_breakpoint().await
}

/// The decision on a paused span, waiting for it only while other work keeps the run alive. `pause` is shown if
/// the span has not paused before.
pub async fn decided(run: &Run, span_id: &str, pause: Option<SpanUpdate>) -> Result<Decision, Stop> {
    drop(run.begin_work()?);
    let (live, step, paused_step) = (&run.agents.live, decision_step(span_id), format!("{span_id}.paused"));
    if run.recorded::<bool>(&paused_step).is_none() {
        let mut journal = run.journal.lock().keep_private(live);
        journal.push(run.journal.lock().put(live, &paused_step, &true));
        run.commit(Control { updates: pause.into_iter().collect(), journal, ..Control::of(&run.turn_id) }).await;
    }
    let mut working = run.working.subscribe();
    loop {
        let news = live.run_news.notified();
        let stored = live.journal(&run.turn_id, Some(&step)).await.unwrap_or_default().pop();
        if let Some(decision) = stored.and_then(|entry| journal::value_of(&entry.private.unwrap_or(entry.body))) {
            return Ok(decision);
        }
        let is_idle = *working.borrow_and_update() == 0;
        tokio::select! {
            () = news => {}
            _ = working.changed() => {}
            () = tokio::time::sleep(if is_idle { IDLE } else { RECHECK }) => if is_idle {
                run.awaited.lock().push(step);
                return Err(Stop::Paused);
            },
        }
    }
}

/// The recorded call with these arguments, or else the next one of this tool.
fn from_recording(run: &Run, records: &[ToolRecord], name: &str, arguments: &Value) -> Outcome {
    let mut used = run.replayed.lock();
    let of_tool = || records.iter().enumerate().filter(|(_, record)| record.name == name);
    let same = |(_, record): &(usize, &ToolRecord)| record.arguments == *arguments;
    let unused = || of_tool().filter(|(index, _)| !used.contains(index));
    match unused().find(same).or_else(|| of_tool().find(same)).or_else(|| unused().next()) {
        Some((index, record)) => {
            used.insert(index);
            record.outcome.clone()
        }
        None => Outcome::failed(format!(
            "The test has no recorded result for {name} {}.",
            shorten(&arguments.to_string(), 200)
        )),
    }
}
