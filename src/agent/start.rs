//! Starting a turn, from a message or an event.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use formats::rules::Identity;
use serde_json::json;
use trace::{
    Image, Kind, Origin, SpanUpdate, Status, TurnFilter,
    commands::{FireEvent, IMAGE_TYPES, LONGEST_MESSAGE, MOST_IMAGE_BYTES, MOST_IMAGES, SendMessage},
    keys::OWN_PROJECT,
    prompt, shorten,
};

use super::{rehearsal::Rehearsal, supervisor::Agents, turn::Fresh};
use crate::{
    config::{self, UnknownName},
    journal::{self, Context, Entry, Fired, Journal, Recipe, Request, StepId},
    live::{Control, LiveError, now},
    playback::Playback,
    refusal::Refusal,
    store::RunChange,
};

const LONGEST_ID: usize = 200;
const MOST_RUNS: usize = 1_000;

pub struct NewTurn {
    pub request: Request,
    /// What it starts with: nothing, or what a fork or a test gives it.
    pub journal: Journal,
    pub rehearsal: Option<Arc<Rehearsal>>,
    pub playback: Option<Arc<Playback>>,
    pub warnings: Vec<String>,
}

impl From<Request> for NewTurn {
    fn from(request: Request) -> Self {
        Self { request, journal: Journal::default(), rehearsal: None, playback: None, warnings: Vec::new() }
    }
}

pub fn new_id() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

pub fn new_request(entry: &config::Entry, conversation_id: String, text: String) -> Request {
    Request {
        agent: entry.name.clone(),
        recipe: (&entry.runner).into(),
        conversation_id,
        user_id: None,
        text,
        images: Vec::new(),
        test_run: None,
        trigger: None,
        step_mode: false,
        debug: None,
        fork: None,
    }
}

pub fn check_text(text: &str) -> Result<(), Refusal> {
    match text.chars().count() {
        _ if text.trim().is_empty() => Err(Refusal::invalid("the message is empty; write something in `text`")),
        length if length > LONGEST_MESSAGE => Err(Refusal::TooLarge(format!(
            "the message is too long: {length} characters, and the limit is {LONGEST_MESSAGE}"
        ))),
        _ => Ok(()),
    }
}

/// A browser takes an image's type from its file's name, so the type is set from the bytes.
fn check_images(images: &mut [Image]) -> Result<(), Refusal> {
    if images.len() > MOST_IMAGES
        || images.iter().map(|image| image.data.len() / 4 * 3).sum::<usize>() > MOST_IMAGE_BYTES
    {
        return Err(Refusal::TooLarge(format!(
            "a message has at most {MOST_IMAGES} images, of {} MiB together",
            MOST_IMAGE_BYTES >> 20
        )));
    }
    for Image { mime_type, data } in images {
        if !IMAGE_TYPES.contains(&mime_type.as_str()) {
            return Err(Refusal::Invalid(format!(
                "models take no {}; the types are {}",
                shorten(mime_type, 40),
                IMAGE_TYPES.join(", ")
            )));
        }
        let bytes = BASE64_STANDARD.decode(&data).ok().filter(|bytes| !bytes.is_empty());
        let bytes =
            bytes.ok_or_else(|| Refusal::invalid("an image's `data` must be base64, with no `data:` before it"))?;
        let real_type = super::tools::image_type(&bytes).filter(|it| IMAGE_TYPES.contains(it));
        *mime_type =
            real_type.ok_or_else(|| Refusal::invalid("an image's `data` is no PNG, JPEG, GIF or WebP image"))?.into();
    }
    Ok(())
}

pub(super) fn check_id(what: &str, id: &str) -> Result<(), Refusal> {
    if id.trim().is_empty() || id.len() > LONGEST_ID || id.contains(char::is_control) {
        return Err(Refusal::Invalid(format!(
            "a {what} id must be 1 to {LONGEST_ID} bytes with no control characters"
        )));
    }
    Ok(())
}

pub(super) fn busy() -> Refusal {
    Refusal::conflict("this conversation is busy with another turn; wait for it to end, or stop it")
}

fn root_span(request: &Request, turn_id: &str) -> SpanUpdate {
    let (kind, name, input) = match &request.trigger {
        Some(fired) => (Kind::Trigger, fired.name.as_str(), fired.payload.clone()),
        None if matches!(request.recipe, Recipe::Program | Recipe::Trace(_)) => {
            (Kind::Handler, request.agent.as_str(), request.text.as_str().into())
        }
        None => (Kind::Handler, "onWebchatConversation", request.text.as_str().into()),
    };
    let params = match &request.recipe {
        Recipe::Agent(agent) => json!({"model": agent.model, "limits": agent.limits, "step_mode": request.step_mode}),
        Recipe::Team(team) => json!({"model": team.model, "limits": team.limits, "max_attempts": team.max_attempts}),
        Recipe::Remote => json!({"remote": request.agent}),
        Recipe::Program => json!({"program": request.agent, "step_mode": request.step_mode}),
        Recipe::Trace(trace) => json!({"model": trace.agent.model, "step_mode": request.step_mode}),
    };
    SpanUpdate {
        kind: Some(kind),
        name: Some(name.into()),
        note: request.trigger.as_ref().map(|fired| fired.event.clone()),
        status: Some(Status::Running),
        started_at: Some(now()),
        agent: Some(request.agent.clone()),
        input: Some(input),
        images: Some(request.images.clone()).filter(|images| !images.is_empty()),
        // What the model is sent also holds the state, which is no part of a version.
        prompt: request.recipe.instructions().filter(|text| !text.is_empty()).map(prompt::version_of),
        test_run: request.test_run.clone(),
        attributes: json!({"params": params, "instructions": request.recipe.instructions()}).as_object().cloned(),
        proxied: Some(true).filter(|_| request.recipe.origin() == Origin::Program),
        conversation_id: Some(request.conversation_id.clone()),
        user_id: request.user_id.clone(),
        forked_from: request.fork.as_ref().map(|fork| fork.turn_id.clone()),
        ..SpanUpdate::new(turn_id, StepId::root().as_str())
    }
}

/// The agent that is named, or else the conversation's, or else the default. No other takes over from one that is gone.
pub(super) fn entry_for<'a>(
    config: &'a config::Config,
    named: Option<&str>,
    last: &Context,
) -> Result<&'a config::Entry, Refusal> {
    if named.is_some() || last.agent.is_empty() {
        return config.entry(named).map_err(Refusal::not_found);
    }
    config.entry(Some(&last.agent)).map_err(|unknown| {
        let name = shorten(&last.agent, 80);
        Refusal::Conflict(format!("this conversation was with `{name}`, which is not in the configuration, so name an `agent` to go on with{}", unknown.advice))
    })
}

impl Agents {
    /// The conversation so far. Its id is the real one, even if it was asked for by its pseudonym.
    pub(super) async fn conversation(&self, id: &str) -> Result<(String, Context), Refusal> {
        let context = journal::last_context(self.live(), id).await?.unwrap_or_default();
        let is_same = |real: &String| self.live().stored_id(Identity::Conversation, real) == id;
        Ok((context.conversation_id.clone().filter(is_same).unwrap_or_else(|| id.into()), context))
    }

    /// Returns the new turn's id.
    pub async fn send(self: &Arc<Self>, conversation_id: &str, mut message: SendMessage) -> Result<String, Refusal> {
        self.host.check_reaches_agents()?;
        check_images(&mut message.images)?;
        if message.images.is_empty() || !message.text.trim().is_empty() {
            check_text(&message.text)?;
        }
        if message.debug.is_some_and(|level| level > 2) {
            return Err(Refusal::invalid("`debug` must be 0, 1 or 2"));
        }
        let config = self.host.config();
        let (conversation_id, last) = self.conversation(conversation_id).await?;
        let entry = entry_for(&config, message.agent.as_deref(), &last)?;
        let request = Request {
            user_id: message.user_id.or(last.user_id),
            images: message.images,
            step_mode: message.step_mode,
            debug: message.debug,
            ..new_request(entry, conversation_id, message.text)
        };
        if request.step_mode && request.recipe.is_remote() {
            return Err(Refusal::invalid("step mode needs an agent that this server runs"));
        }
        if !request.images.is_empty() && request.recipe.model().is_none() {
            return Err(Refusal::Invalid(format!("`{}` runs elsewhere, and can be sent only text", entry.name)));
        }
        self.start(request.into()).await
    }

    /// Returns the id of its turn.
    pub(super) async fn fire_one(
        self: &Arc<Self>,
        trigger: &config::Trigger,
        event: &FireEvent,
    ) -> Result<String, Refusal> {
        let config = self.host.config();
        let in_payload = ["conversation_id", "conversationId"].iter().find_map(|key| event.payload[key].as_str());
        let named = event.conversation_id.as_deref().or(in_payload);
        let (conversation_id, last) = self.conversation(&named.map_or_else(new_id, Into::into)).await?;
        let entry = config.entry(Some(&trigger.agent)).map_err(Refusal::not_found)?;
        let fired = Fired { name: trigger.name.clone(), event: event.event.clone(), payload: event.payload.clone() };
        let request = Request {
            user_id: event.user_id.clone().or(last.user_id),
            trigger: Some(fired),
            ..new_request(entry, conversation_id, trigger.prompt.clone())
        };
        self.start(request.into()).await
    }

    /// Returns the id of each trigger's turn. In a busy conversation they wait their turn.
    pub async fn fire(self: &Arc<Self>, event: FireEvent) -> Result<Vec<String>, Refusal> {
        self.host.check_reaches_agents()?;
        let config = self.host.config();
        check_text(&event.payload.to_string())?;
        let mut turn_ids = Vec::new();
        for trigger in config.triggers.iter().filter(|trigger| trigger.event == event.event) {
            turn_ids.push(self.fire_one(trigger, &event).await?);
        }
        if turn_ids.is_empty() {
            let events = config.triggers.iter().map(|trigger| trigger.event.as_str());
            let advice = UnknownName::new("event", &event.event, events).advice;
            return Err(Refusal::NotFound(format!(
                "no trigger listens for the event `{}`{advice}",
                shorten(&event.event, 80)
            )));
        }
        Ok(turn_ids)
    }

    /// Returns the new turn's id.
    pub async fn start(
        self: &Arc<Self>,
        NewTurn { request, mut journal, rehearsal, playback, warnings }: NewTurn,
    ) -> Result<String, Refusal> {
        let live = self.live();
        if !matches!(request.recipe, Recipe::Trace(_)) {
            self.host.check_reaches_agents()?;
        }
        check_id("conversation", &request.conversation_id)?;
        request.user_id.iter().try_for_each(|id| check_id("user", id))?;
        let waits = request.trigger.is_some() && request.fork.is_none() && rehearsal.is_none();
        let is_queue_full = waits && live.leases().await?.len() >= MOST_RUNS;
        if self.active_count() >= MOST_RUNS || self.tasks.is_closed() || is_queue_full {
            return Err(LiveError::Overloaded.into());
        }
        let conversation_id = self.lease_name(&request.conversation_id).await?;
        let turn_id = new_id();
        let root = SpanUpdate { warnings, project: self.project_of(&request).await?, ..root_span(&request, &turn_id) };
        let origin = request.recipe.origin();
        journal.add(Entry::Request(Box::new(request)));
        let run = if waits {
            RunChange::Queue { conversation_id }
        } else {
            RunChange::Start { conversation_id, owner: live.replica.clone() }
        };
        let control = Control {
            create: Some(origin),
            updates: vec![root],
            journal: journal.rows(live),
            run: Some(run),
            ..Control::of(&turn_id)
        };
        // Its own task, so that a client that hangs up cannot leave a turn stored but never run.
        let agents = self.clone();
        let start = async move {
            if !agents.live().control(control).await? {
                return Err(busy());
            }
            if waits {
                agents.resume(&turn_id).await?;
            } else {
                agents.launch(&turn_id, Some(Fresh { journal, rehearsal, playback }));
            }
            Ok(turn_id)
        };
        self.tasks.spawn(start).await.map_err(|_| LiveError::Overloaded)?
    }

    /// A fork repeats the words of its original, and so does the rest of its conversation, so they stay in that project.
    async fn project_of(&self, request: &Request) -> Result<Option<String>, Refusal> {
        if let Some(fork) = &request.fork {
            return Ok(self
                .live()
                .listed_turn(&fork.turn_id)
                .await?
                .ok_or_else(|| Refusal::no_turn(&fork.turn_id))?
                .project);
        }
        self.project_of_conversation(&request.conversation_id).await
    }

    pub(super) async fn project_of_conversation(&self, id: &str) -> Result<Option<String>, Refusal> {
        let latest = TurnFilter { conversation: Some(id.into()), limit: Some(5), ..TurnFilter::default() };
        let own = self.live().as_owner().turns(&latest).await?.turns.into_iter().find(|turn| turn.origin.is_own());
        let project = own.map_or(Some(OWN_PROJECT.into()), |turn| turn.project);
        if !self.live().caller.reaches(project.as_deref()) {
            return Err(Refusal::Forbidden("this conversation is not in this key's project; use another id".into()));
        }
        Ok(project)
    }

    /// A run may hold the conversation under an id from before it had today's pseudonym.
    pub(super) async fn lease_name(&self, conversation_id: &str) -> Result<String, Refusal> {
        let mut ids = self.live().stored_ids(Identity::Conversation, conversation_id);
        if ids.len() > 1
            && let Some(lease) =
                self.live().leases().await?.into_iter().find(|lease| ids.contains(&lease.conversation_id))
        {
            return Ok(lease.conversation_id);
        }
        Ok(ids.swap_remove(0))
    }
}
