//! Starting a turn, from a message or an event, and waiting for it.

use std::{sync::Arc, time::Duration};

use serde_json::json;
use trace::{
    Event, Kind, Origin, SpanUpdate, Status,
    commands::{FireEvent, LONGEST_MESSAGE, SendMessage},
    shorten,
};

use super::{
    Agents, Refusal,
    journal::{self, AFTER, Context, Fired, Journal, REQUEST, ROOT, Request},
    new_id,
};
use crate::{
    config::{Entry, Runner, did_you_mean},
    live::{Control, now},
    store::{JournalEntry, RunChange},
};

/// The project that turns started here are filed under.
pub const OWN_PROJECT: &str = "agent-steps";
const LONGEST_ID: usize = 200;
const MOST_RUNS: usize = 1_000;

pub(super) fn check_text(text: &str) -> Result<(), Refusal> {
    match text.chars().count() {
        _ if text.trim().is_empty() => Err(Refusal::Invalid("the message is empty; write something in `text`".into())),
        length if length > LONGEST_MESSAGE => Err(Refusal::TooLarge(format!(
            "the message is too long: {length} characters, and the limit is {LONGEST_MESSAGE}"
        ))),
        _ => Ok(()),
    }
}

impl Request {
    pub(super) fn new(entry: &Entry, conversation_id: String, text: String) -> Self {
        Self {
            agent: entry.name.clone(),
            runner: entry.runner.clone(),
            conversation_id,
            user_id: None,
            text,
            trigger: None,
            step_mode: false,
            debug: None,
            fork: None,
            test: None,
        }
    }

    fn root_span(&self, turn_id: &str) -> SpanUpdate {
        let (kind, name, input) = match &self.trigger {
            Some(fired) => (Kind::Trigger, fired.name.as_str(), fired.payload.clone()),
            None => (Kind::Handler, "onWebchatConversation", self.text.as_str().into()),
        };
        let params = match &self.runner {
            Runner::Agent(agent) => json!({"model": agent.model, "limits": agent.limits, "step_mode": self.step_mode}),
            Runner::Team(team) => {
                json!({"model": team.model, "limits": team.limits, "max_attempts": team.max_attempts})
            }
            Runner::Remote(_) => json!({"remote": self.agent}),
        };
        let instructions = match &self.runner {
            Runner::Agent(agent) => Some(&agent.instructions),
            Runner::Team(team) => Some(&team.instructions),
            Runner::Remote(_) => None,
        };
        SpanUpdate {
            kind: Some(kind),
            name: Some(name.into()),
            note: self.trigger.as_ref().map(|fired| fired.event.clone()),
            status: Some(Status::Running),
            started_at: Some(now()),
            agent: Some(self.agent.clone()),
            input: Some(input),
            attributes: journal::object(json!({"params": params, "instructions": instructions})),
            project: Some(OWN_PROJECT.into()),
            conversation_id: Some(self.conversation_id.clone()),
            user_id: self.user_id.clone(),
            forked_from: self.fork.as_ref().map(|fork| fork.turn_id.clone()),
            ..SpanUpdate::new(turn_id, ROOT)
        }
    }
}

impl Agents {
    pub(super) async fn last_context(&self, conversation_id: &str) -> Result<Option<Context>, Refusal> {
        Ok(self.live.latest_entry(conversation_id, AFTER).await?.as_ref().and_then(journal::value_of))
    }

    /// Returns the new turn's id.
    pub async fn send(self: &Arc<Self>, conversation_id: &str, message: SendMessage) -> Result<String, Refusal> {
        check_text(&message.text)?;
        if message.debug.is_some_and(|level| level > 2) {
            return Err(Refusal::Invalid("`debug` must be 0, 1 or 2".into()));
        }
        let (config, last) = (self.config(), self.last_context(conversation_id).await?.unwrap_or_default());
        let same_as_before = Some(last.agent.as_str()).filter(|&name| config.entry(Some(name)).is_ok());
        let entry = config.entry(message.agent.as_deref().or(same_as_before)).map_err(Refusal::NotFound)?;
        if message.step_mode && matches!(entry.runner, Runner::Remote(_)) {
            return Err(Refusal::Invalid("step mode needs an agent that this server runs".into()));
        }
        let request = Request {
            user_id: message.user_id.or(last.user_id),
            step_mode: message.step_mode,
            debug: message.debug,
            ..Request::new(entry, conversation_id.into(), message.text)
        };
        self.start(request, Journal::default(), Vec::new()).await
    }

    /// Returns the id of each trigger's turn. In a busy conversation they wait their turn.
    pub async fn fire(self: &Arc<Self>, event: FireEvent) -> Result<Vec<String>, Refusal> {
        let config = self.config();
        check_text(&event.payload.to_string())?;
        let named = ["conversation_id", "conversationId"].iter().find_map(|key| event.payload[key].as_str());
        let conversation_id = event.conversation_id.as_deref().or(named);
        let mut turn_ids = Vec::new();
        for trigger in config.triggers.iter().filter(|trigger| trigger.event == event.event) {
            let conversation_id = conversation_id.map_or_else(new_id, Into::into);
            let last_user = self.last_context(&conversation_id).await?.and_then(|last| last.user_id);
            let entry = config.entry(Some(&trigger.agent)).map_err(Refusal::NotFound)?;
            let request = Request {
                user_id: event.user_id.clone().or(last_user),
                trigger: Some(Fired {
                    name: trigger.name.clone(),
                    event: event.event.clone(),
                    payload: event.payload.clone(),
                }),
                ..Request::new(entry, conversation_id, trigger.prompt.clone())
            };
            turn_ids.push(self.start(request, Journal::default(), Vec::new()).await?);
        }
        if turn_ids.is_empty() {
            let known = did_you_mean(&event.event, config.triggers.iter().map(|trigger| trigger.event.as_str()));
            return Err(Refusal::NotFound(format!(
                "no trigger listens for the event `{}`{known}",
                shorten(&event.event, 80)
            )));
        }
        Ok(turn_ids)
    }

    /// `entries` are those already put into `journal`.
    pub(super) async fn start(
        self: &Arc<Self>,
        mut request: Request,
        mut journal: Journal,
        mut entries: Vec<JournalEntry>,
    ) -> Result<String, Refusal> {
        for (what, id) in [("conversation", Some(&request.conversation_id)), ("user", request.user_id.as_ref())] {
            if id.is_some_and(|id| id.trim().is_empty() || id.len() > LONGEST_ID || id.contains(char::is_control)) {
                return Err(Refusal::Invalid(format!(
                    "a {what} id must be 1 to {LONGEST_ID} bytes with no control characters"
                )));
            }
        }
        if !matches!(request.runner, Runner::Remote(_)) {
            request.user_id = request.user_id.map(|id| self.live.rules().redactor.identity(id));
        }
        let (turn_id, conversation_id) = (new_id(), request.conversation_id.clone());
        let waits = request.trigger.is_some() && request.fork.is_none() && request.test.is_none();
        if self.active.lock().len() >= MOST_RUNS
            || self.tasks.is_closed()
            || waits && self.live.runs().await?.len() >= MOST_RUNS
        {
            return Err(crate::live::LiveError::Overloaded.into());
        }
        entries.push(journal.put(&self.live, REQUEST, &request));
        if waits {
            entries.extend(journal.keep_private(&self.live));
        }
        let control = Control {
            create: Some(if matches!(request.runner, Runner::Remote(_)) { Origin::Remote } else { Origin::BuiltIn }),
            updates: vec![request.root_span(&turn_id)],
            journal: entries,
            run: Some(match waits {
                true => RunChange::Queue { conversation_id },
                false => RunChange::Start { conversation_id, owner: self.live.replica.clone() },
            }),
            ..Control::of(&turn_id)
        };
        // Its own task, so that a client that hangs up cannot leave a turn stored but never run.
        let agents = self.clone();
        let start = async move {
            if !agents.live.control(control).await? {
                return Err(Refusal::Conflict(
                    "this conversation is busy with another turn; wait for it to end, or stop it".into(),
                ));
            }
            match waits {
                true => drop(agents.resume(&turn_id).await?),
                false => agents.launch(&turn_id, Some(journal)),
            }
            Ok(turn_id)
        };
        self.tasks.spawn(start).await.map_err(|_| crate::live::LiveError::Overloaded)?
    }

    /// Returns once the turn's status is one that `is_awaited`, or the server stops.
    pub async fn wait(&self, turn_id: &str, is_awaited: impl Fn(Status) -> bool) -> Result<(), Refusal> {
        const RECHECK: Duration = Duration::from_secs(1);
        let mut events = self.live.subscribe(None, None);
        loop {
            let turn = self.live.listed_turn(turn_id).await?.ok_or_else(|| Refusal::no_turn(turn_id))?;
            if is_awaited(turn.status) || self.live.closing.is_cancelled() {
                return Ok(());
            }
            let news = async {
                while let Some(items) = events.as_mut()?.next().await {
                    if items.iter().any(|item| matches!(&item.event, Event::Turn(turn) if turn.id == turn_id && is_awaited(turn.status))) {
                        break;
                    }
                }
                Some(())
            };
            if tokio::time::timeout(RECHECK, news).await == Ok(None) {
                tokio::time::sleep(RECHECK).await;
            }
        }
    }
}
