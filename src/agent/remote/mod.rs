//! Driving an Agno or AG-UI agent. Each request is a leg, whose events are journaled so that a pause between
//! two legs survives a restart.

mod requests;

use std::{collections::BTreeMap, time::Duration};

use eventsource_stream::Eventsource;
use formats::sources::{Target, ag_ui, agno};
use futures::StreamExt;
use serde_json::{Value, json};
use trace::{Decision, Kind, SpanUpdate, Status, Time, text_of};

use super::{
    journal::ROOT,
    models::error_text,
    root_cause,
    run::{Run, Stop},
    tool_step::decided,
};
use crate::{
    config::{Protocol, Remote, Runner},
    live::now,
};

const EVENTS_AT_ONCE: usize = 256;
const COALESCE: Duration = Duration::from_millis(15);
const LARGEST_LEG: usize = 64 << 20;

#[expect(clippy::large_enum_variant, reason = "there is one for each run")]
enum Reader {
    Agno(agno::Reader),
    AgUi(ag_ui::Reader),
}

struct Session<'a> {
    run: &'a Run,
    remote: &'a Remote,
    reader: Reader,
    /// The latest of each span.
    spans: BTreeMap<String, SpanUpdate>,
    /// Agno's event for the top-level run's latest pause, or else its first event.
    run_event: Value,
}

pub async fn drive(run: &Run) -> Result<String, Stop> {
    let Runner::Remote(remote) = &run.config.entry(Some(&run.request.agent)).map_err(Stop::Failed)?.runner else {
        return Err(Stop::Failed(format!("`{}` is no longer a remote agent in the configuration.", run.request.agent)));
    };
    let (target, state) =
        (Target { turn_id: run.turn_id.clone(), root_id: ROOT.into() }, run.before.state.conversation.clone().into());
    let reader = match remote.protocol {
        Protocol::Agno => Reader::Agno(agno::Reader::live(target, &run.request.conversation_id, state)),
        Protocol::AgUi => Reader::AgUi(ag_ui::Reader::live(target, state)),
    };
    let mut session = Session { run, remote, reader, spans: BTreeMap::new(), run_event: Value::Null };
    let (mut decisions, mut answered) = (Vec::new(), Vec::new());
    for leg in 1.. {
        let step = format!("leg{leg}");
        if let Some(events) = run.recorded::<Vec<(Time, Value)>>(&step) {
            events.iter().for_each(|(at, event)| session.push(event, *at));
            session.take_changed();
        } else {
            let _working = run.begin_work()?;
            if run.recorded::<bool>(&format!("{step}.started")).is_some() {
                return Err(Stop::Failed(super::supervisor::CUT_OFF.into()));
            }
            run.record(&format!("{step}.started"), &true, Vec::new()).await;
            let events = session.stream(leg, &decisions).await?;
            if !session.paused().is_empty() {
                run.record(&step, &events, Vec::new()).await;
            }
        }
        let paused = session.paused();
        // A stream that ends without acting on the decisions must not get them again.
        if paused.iter().all(|span| answered.contains(&span.id)) {
            break;
        }
        answered.extend(paused.iter().map(|span| span.id.clone()));
        let waits = paused.iter().map(|span| decided(run, &span.id, Some(span.clone())));
        let made = super::agent_loop::settle(futures::future::join_all(waits).await)?;
        decisions = paused.into_iter().zip(made).collect();
    }
    session.outcome()
}

impl Session<'_> {
    fn push(&mut self, event: &Value, at: Time) {
        match &mut self.reader {
            Reader::AgUi(reader) => reader.push(event, Some(at)),
            Reader::Agno(reader) => {
                reader.push(event, Some(at));
                if agno::is_top_level(event) && (self.run_event.is_null() || agno::event_name(event) == "RunPaused") {
                    self.run_event = event.clone();
                    *self.run.on_cancel.lock() = self.post(&format!("/runs/{}/cancel", text_of(&event["run_id"]))).ok();
                }
            }
        }
    }

    fn is_team(&self) -> bool {
        self.run_event["event"].as_str().is_some_and(|name| name.starts_with("Team"))
    }

    /// Each changed span, and whether it is new.
    fn take_changed(&mut self) -> Vec<(SpanUpdate, bool)> {
        let changed = match &mut self.reader {
            Reader::Agno(reader) => reader.take_changed(),
            Reader::AgUi(reader) => reader.take_changed(),
        };
        // Agno ignores edited arguments for a team, and would run the original ones.
        let ignores_edits = self.remote.protocol == Protocol::AgUi || self.is_team();
        let keep = |mut update: SpanUpdate| {
            if update.status == Some(Status::Paused) && ignores_edits {
                update.attributes.get_or_insert_default().insert("editable".into(), false.into());
            }
            (update.clone(), self.spans.insert(update.id.clone(), update).is_none())
        };
        changed.into_iter().map(keep).collect()
    }

    fn paused(&self) -> Vec<SpanUpdate> {
        self.spans.values().filter(|span| span.status == Some(Status::Paused)).cloned().collect()
    }

    fn is_in_member(&self, span: &SpanUpdate) -> bool {
        let ancestry = std::iter::successors(Some(span), |span| self.spans.get(span.parent_id.as_ref()?));
        ancestry.take(16).any(|span| span.kind == Some(Kind::Agent) && span.task.is_some())
    }

    async fn stream(&mut self, leg: u32, decisions: &[(SpanUpdate, Decision)]) -> Result<Vec<(Time, Value)>, Stop> {
        let request = match &self.reader {
            Reader::Agno(_) => self.agno_request(decisions)?,
            Reader::AgUi(reader) => self.ag_ui_request(leg, decisions, reader.state.as_ref().unwrap_or(&json!({})))?,
        };
        let url = self.remote.endpoint.written_url.clone();
        let response = request
            .send()
            .await
            .map_err(|error| Stop::Failed(format!("Cannot reach the agent at {url}: {}.", root_cause(&error))))?;
        if !response.status().is_success() {
            return Err(Stop::Failed(format!("The agent at {url} answered {}", error_text(response).await)));
        }
        let mut size = 0;
        let bytes = response.bytes_stream().take_while(move |chunk| {
            size += chunk.as_ref().map_or(0, |chunk| chunk.len());
            std::future::ready(size < LARGEST_LEG)
        });
        let timed = bytes.eventsource().map(|event| event.map(|event| (now(), event.data)));
        let mut batches = std::pin::pin!(tokio_stream::StreamExt::chunks_timeout(timed, EVENTS_AT_ONCE, COALESCE));
        let mut events = Vec::new();
        while let Some(batch) = batches.next().await {
            let is_broken = batch.iter().any(Result::is_err);
            for (at, data) in batch.into_iter().flatten() {
                if let Ok(event) = serde_json::from_str::<Value>(&formats::sources::without_nan(&data)) {
                    self.push(&event, at);
                    events.push((at, event));
                }
            }
            self.show_changed().await;
            if is_broken {
                break;
            }
        }
        Ok(events)
    }

    async fn show_changed(&mut self) {
        let (mut updates, mut texts) = (Vec::new(), Vec::new());
        for (mut update, is_new) in self.take_changed() {
            let is_finished = update.status.is_some_and(Status::is_finished);
            if let Some((kind @ (Kind::Message | Kind::Reasoning), Value::String(text))) =
                update.kind.zip(update.output.clone())
            {
                let in_member = self.is_in_member(&update);
                if is_finished {
                    self.run.stream(&update.id, kind, &text, in_member, true).await;
                } else {
                    texts.push((update.id.clone(), kind, text, in_member));
                    update.output = None;
                    if !is_new {
                        continue;
                    }
                }
            }
            // The run itself ends the root and shows pauses, once it is ready for what follows them.
            if update.id == ROOT {
                (update.status, update.ended_at, update.agent, update.error, update.output) =
                    (None, None, None, None, None);
            }
            // The decision has already said what became of the call.
            update.note = update.note.filter(|_| update.kind != Some(Kind::Tool));
            updates.extend((update.status != Some(Status::Paused)).then_some(update));
        }
        if !updates.is_empty() {
            self.run.show(updates).await;
        }
        for (id, kind, text, in_member) in texts {
            self.run.stream(&id, kind, &text, in_member, false).await;
        }
    }

    fn outcome(&self) -> Result<String, Stop> {
        let root = self.spans.get(ROOT).cloned().unwrap_or_default();
        match root.status {
            Some(Status::Ok) => {}
            Some(Status::Cancelled) => return Err(Stop::Cancelled),
            Some(Status::Error) => {
                return Err(Stop::Failed(root.error.unwrap_or_else(|| "The agent reported an error.".into())));
            }
            _ if self.spans.is_empty() => {
                return Err(Stop::Failed(format!(
                    "{} sent no events that could be read.",
                    self.remote.endpoint.written_url
                )));
            }
            _ => return Err(Stop::Failed("The agent's stream ended before its run did.".into())),
        }
        let messages = self.spans.values().filter(|span| span.kind == Some(Kind::Message) && !self.is_in_member(span));
        let last = messages.max_by_key(|span| span.started_at).and_then(|span| span.output.clone());
        let answer =
            root.output.filter(Value::is_string).or(last).map(|text| text_of(&text).into_owned()).unwrap_or_default();
        let state = match &self.reader {
            Reader::Agno(reader) => reader.state(&self.run.request.conversation_id),
            Reader::AgUi(reader) => reader.state.clone().unwrap_or_default(),
        };
        let mut after = self.run.after.lock();
        after.state.conversation = super::journal::object(state).unwrap_or_default();
        after.history.push(json!({"role": "assistant", "content": answer}));
        Ok(answer)
    }
}
