//! Driving an Agno or AG-UI agent. Each request is a leg, whose events are journaled so that a pause between
//! two legs survives a restart.

mod ag_ui;
mod agno;
mod dialogue;
mod mirror;

use std::time::Duration;

use dialogue::{Answered, Dialogue};
use formats::{
    rules::unmask::holds_mask,
    sources::without_nan,
    wire::{EventSplitter, plain_data},
};
use futures::future::join_all;
use mirror::Mirror;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};
use trace::{
    Kind, Pause, SpanUpdate, Status, Time, Verdict,
    message::{Message, Role},
};

use super::{
    gate,
    place::Place,
    run::{CUT_OFF, Run, Stop, settle},
};
use crate::{
    config::{Protocol, Remote, Runner},
    http::{Failure, root_cause},
    journal::{Entry, StepId},
    live::now,
};

/// Showing a text takes longer as it grows, so it is given only one part in this many of the time.
const REST_RATIO: u32 = 4;
const COALESCE: Duration = Duration::from_millis(15);
const LONGEST_REST: Duration = Duration::from_millis(250);
const LARGEST_LEG: usize = 64 << 20;
const MASKED_STATE: &str =
    "The real value of a `[redacted]` in the state is not available here. Approve to send the agent the mask itself.";

struct Session<'a> {
    run: &'a Run,
    remote: &'a Remote,
    dialogue: Box<dyn Dialogue + 'a>,
    mirror: Mirror<'a>,
}

pub async fn drive(run: &Run) -> Result<String, Stop> {
    let entry = run.config.entry(Some(&run.request.agent)).map_err(Stop::failed)?;
    let Runner::Remote(remote) = &entry.runner else {
        return Err(Stop::Failed(format!("`{}` is no longer a remote agent in the configuration.", entry.name)));
    };
    let dialogue: Box<dyn Dialogue> = match remote.protocol {
        Protocol::Agno => Box::new(agno::Agno::new(run, &remote.endpoint)),
        Protocol::AgUi => {
            confirm_masked_state(run).await?;
            Box::new(ag_ui::AgUi::new(run, &remote.endpoint))
        }
    };
    let mut session = Session { run, remote, dialogue, mirror: Mirror::new(run) };
    for leg in 1.. {
        session.take_leg(leg).await?;
        let paused = session.mirror.paused();
        // A stream that ends without acting on the decisions must not get them again.
        if paused.iter().all(|span| session.mirror.is_decided(span)) {
            break;
        }
        let decisions = settle(join_all(paused.iter().map(|span| gate::decided(run, span.clone()))).await)?;
        let answers: Vec<Answered> =
            paused.into_iter().zip(decisions).map(|(span, decided)| Answered { span, decided }).collect();
        session.mirror.note_decisions(&answers);
        session.dialogue.take_answers(answers);
    }
    let answer = session.mirror.answer(&remote.endpoint.written_url)?;
    let after = &mut run.state().after;
    session.dialogue.remember(after);
    after.history.push(Message::new(Role::Assistant, &answer));
    Ok(answer)
}

/// An AG-UI agent is sent its state back, and would take a mask in it for the real value.
async fn confirm_masked_state(run: &Run) -> Result<(), Stop> {
    let state = Value::from(run.before.state.conversation.clone());
    if !holds_mask(&state) || run.rehearsal.is_some() {
        return Ok(());
    }
    let step = StepId::root().child("masked-state");
    let pause = Pause { editable: false, sends_mask: true, reason: Some(MASKED_STATE.into()), ..Pause::default() };
    let paused = SpanUpdate {
        status: Some(Status::Paused),
        pause: Some(Box::new(pause)),
        input: Some(state),
        ..Place::top(&run.request.agent).opening(run, &step, Kind::Tool, "send state")
    };
    let decided = gate::decided(run, paused).await?;
    if decided.verdict != Verdict::Approve || decided.is_unreliable {
        return Err(Stop::Cancelled);
    }
    run.show(vec![run.ending(&step, None)]).await
}

impl Session<'_> {
    async fn take_leg(&mut self, leg: u32) -> Result<(), Stop> {
        let run = self.run;
        let step = StepId::root().child(&format!("leg{leg}"));
        let recorded = run.state().journal.leg(&step).map(<[_]>::to_vec);
        if let Some(events) = recorded {
            for (at, event) in &events {
                self.dialogue.push(event, *at);
            }
            self.mirror.take_over(self.dialogue.take_changed());
            return Ok(());
        }
        let _working = run.begin_work()?;
        if run.state().journal.has_started(&step) {
            return Err(Stop::failed(CUT_OFF));
        }
        let request = self.dialogue.request(leg)?;
        run.mark_started(&step, Vec::new()).await?;
        let events = self.stream(request).await?;
        if !self.mirror.paused().is_empty() {
            run.record(Entry::Leg(step, events), Vec::new()).await?;
        }
        Ok(())
    }

    async fn stream(&mut self, request: reqwest::RequestBuilder) -> Result<Vec<(Time, Value)>, Stop> {
        let url = &self.remote.endpoint.written_url;
        let response = request.header("accept", "text/event-stream").send().await;
        let mut response = response
            .map_err(|error| Stop::Failed(format!("Cannot reach the agent at {url}: {}.", root_cause(&error))))?;
        if !response.status().is_success() {
            return Err(Stop::Failed(format!("The agent at {url} answered {}", Failure::read(response).await)));
        }
        let mut size = 0;
        let mut splitter = EventSplitter::default();
        let mut events = Vec::new();
        // Set while there are events that have not been shown.
        let mut show_at: Option<Instant> = None;
        let mut rest = COALESCE;
        while size < LARGEST_LEG {
            let chunk = match show_at {
                Some(due) if due <= Instant::now() => None,
                Some(due) => timeout_at(due, response.chunk()).await.ok(),
                None => Some(response.chunk().await),
            };
            let Some(chunk) = chunk else {
                let started = Instant::now();
                self.mirror.show(self.dialogue.take_changed()).await?;
                rest = (started.elapsed() * REST_RATIO).clamp(COALESCE, LONGEST_REST);
                show_at = None;
                continue;
            };
            let Ok(Some(bytes)) = chunk else { break };
            size += bytes.len();
            for event in splitter.push(&bytes) {
                if let Ok(event) = serde_json::from_str::<Value>(&without_nan(&plain_data(&event))) {
                    let at = now();
                    self.dialogue.push(&event, at);
                    events.push((at, event));
                    show_at.get_or_insert_with(|| Instant::now() + rest);
                }
            }
        }
        self.mirror.show(self.dialogue.take_changed()).await?;
        Ok(events)
    }
}
