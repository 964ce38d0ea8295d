//! Reading a conversation's state, and a person's edit of it. An edit is a turn of its own, so it has a card, an audit
//! log and a place in the conversation's order, and cannot happen while another turn runs.

use formats::rules::unmask::{holds_mask, unmask};
use serde_json::{Value, json};
use trace::{
    Kind, MASK, Object, Origin, SpanUpdate, Status,
    commands::{ConversationState, EditState, STATE_EDITS},
    shorten,
};

use super::{
    shared_state::SharedState,
    start::{busy, check_id, entry_for, new_id},
    supervisor::Agents,
};
use crate::{
    config::{Protocol, Runner, SCOPES},
    journal::{Context, Entry, Journal, StepId},
    live::{Control, flatten_deep, now},
    refusal::Refusal,
    store::RunChange,
};

const LARGEST_SCOPE: usize = 1 << 20;

impl Agents {
    /// What the next turn would begin with, for that agent and user.
    async fn next_context(
        &self,
        conversation_id: &str,
        agent: Option<&str>,
        user_id: Option<&str>,
    ) -> Result<(Context, Runner), Refusal> {
        self.host.check_reaches_agents()?;
        check_id("conversation", conversation_id)?;
        let config = self.host.config();
        let (conversation_id, mut context) = self.conversation(conversation_id).await?;
        let entry = entry_for(&config, agent, &context)?;
        context.agent.clone_from(&entry.name);
        context.conversation_id = Some(conversation_id);
        if let Some(id) = user_id {
            check_id("user", id)?;
            context.user_id = Some(id.into());
        }
        if !context.isolated {
            SharedState::of(&self.host, &context.agent, context.user_id.as_deref())
                .load_into(&mut context.state)
                .await?;
        }
        Ok((context, entry.runner.clone()))
    }

    fn masked(&self, values: &Object) -> Object {
        let mut masked = values.clone();
        self.live().rules().redactor.fields(&mut masked);
        masked
    }

    fn shown_state(&self, context: &Context, runner: &Runner) -> ConversationState {
        let agents = match runner {
            Runner::Agent(agent) => std::slice::from_ref(agent),
            Runner::Team(team) => &team.members,
            Runner::Remote(_) | Runner::Program(_) => &[],
        };
        let is_writable =
            |scope: &&str| agents.iter().any(|agent| agent.state && agent.writable_scopes.iter().any(|it| it == scope));
        ConversationState {
            agent: context.agent.clone(),
            user_id: context.user_id.as_ref().map(|id| self.live().stored_id(formats::rules::Identity::User, id)),
            bot: self.masked(&context.state.bot),
            user: self.masked(&context.state.user),
            conversation: self.masked(&context.state.conversation),
            isolated: context.isolated,
            writable_scopes: SCOPES.into_iter().filter(is_writable).map(Into::into).collect(),
        }
    }

    pub async fn state(
        &self,
        conversation_id: &str,
        agent: Option<&str>,
        user_id: Option<&str>,
    ) -> Result<ConversationState, Refusal> {
        let (context, runner) = self.next_context(conversation_id, agent, user_id).await?;
        Ok(self.shown_state(&context, &runner))
    }

    /// Returns the state as it then stands.
    pub async fn edit_state(&self, conversation_id: &str, edit: EditState) -> Result<ConversationState, Refusal> {
        let unknown =
            || Refusal::Invalid(format!("`{}` is no scope; they are {}", shorten(&edit.scope, 40), SCOPES.join(", ")));
        let at = SCOPES.iter().position(|scope| *scope == edit.scope).ok_or_else(unknown)?;
        let (before, runner) =
            self.next_context(conversation_id, edit.agent.as_deref(), edit.user_id.as_deref()).await?;
        check_editable(&runner, &edit.scope, &before.agent)?;
        let mut after = before.clone();
        *after.state.scopes_mut()[at] = self.edited(before.state.scopes()[at].1, &edit)?;
        if after.state != before.state {
            self.commit_edit(&before, after.clone(), at, edit.reset).await?;
        }
        Ok(self.shown_state(&after, &runner))
    }

    /// A mask that the person left in place keeps its real value.
    fn edited(&self, old: &Object, edit: &EditState) -> Result<Object, Refusal> {
        let shown = self.masked(old);
        let mut typed = if edit.reset { Object::new() } else { shown.clone() };
        typed.extend(edit.values.clone());
        typed.retain(|_, value| !value.is_null());
        let real = Value::from(old.clone());
        let mut edited = unmask(&typed.into(), &shown.into(), &real).map_err(Refusal::invalid)?;
        if holds_mask(&edited) && !holds_mask(&real) {
            return Err(Refusal::Invalid(format!(
                "a {MASK} here stands for no known value; type the value in, or take it out"
            )));
        }
        flatten_deep(&mut edited);
        if edited.to_string().len() > LARGEST_SCOPE.max(real.to_string().len()) {
            return Err(Refusal::TooLarge("an edit may make a scope at most 1 MiB large".into()));
        }
        Ok(edited.as_object().cloned().unwrap_or_default())
    }

    async fn commit_edit(&self, before: &Context, after: Context, scope: usize, is_reset: bool) -> Result<(), Refusal> {
        let live = self.live();
        let turn_id = new_id();
        let shared = SharedState::of(&self.host, &before.agent, before.user_id.as_deref());
        let changes = if before.isolated { Vec::new() } else { shared.changes(&before.state, &after.state) };
        let conversation_id = self.lease_name(before.conversation_id.as_deref().unwrap_or_default()).await?;
        let [mut root, card] = edit_spans(&turn_id, before, &after, scope, is_reset);
        root.project = self.project_of_conversation(&conversation_id).await?;
        let start = Control {
            create: Some(Origin::BuiltIn),
            updates: vec![root],
            run: Some(RunChange::Start { conversation_id, owner: live.replica.clone() }),
            ..Control::of(&turn_id)
        };
        let end = Control {
            only_if: changes.iter().map(|change| change.is_still_current()).collect(),
            updates: vec![card],
            journal: vec![Journal::default().put(Entry::After(after), live)],
            end_unfinished: Some((Status::Ok, None)),

            run: Some(RunChange::End { shared: shared.rows(&changes, &turn_id) }),
            ..Control::of(&turn_id)
        };
        let live = live.clone();
        let turns_before = before.turn_starts.last().map(|start| start.turn_id.clone());
        let conversation = before.conversation_id.clone().unwrap_or_default();
        // Its own task, so that a client that hangs up cannot leave the conversation busy.
        let work = async move {
            if !live.control(start).await? {
                return Err(busy());
            }
            let latest = crate::journal::last_context(&live, &conversation).await?.unwrap_or_default();
            let is_current = latest.turn_starts.last().map(|start| &start.turn_id) == turns_before.as_ref();
            if is_current && live.control(end).await? {
                return Ok(());
            }
            let cause = "another turn changed the state meanwhile, so this edit was not saved";
            super::turn::end(&live, &turn_id, Status::Cancelled, Some(cause.into()), Vec::new()).await?;
            Err(Refusal::conflict(cause))
        };
        self.tasks.spawn(work).await.map_err(Refusal::conflict)?
    }
}

fn check_editable(runner: &Runner, scope: &str, agent: &str) -> Result<(), Refusal> {
    match runner {
        Runner::Agent(_) | Runner::Team(_) => Ok(()),
        Runner::Remote(remote) if remote.protocol == Protocol::AgUi && scope == "conversation" => Ok(()),
        _ => Err(Refusal::Conflict(format!(
            "`{agent}` keeps its `{scope}` state itself, so an edit here would not reach it"
        ))),
    }
}

fn edit_spans(turn_id: &str, before: &Context, after: &Context, scope: usize, is_reset: bool) -> [SpanUpdate; 2] {
    let [(name, old), (_, new)] = [before, after].map(|context| context.state.scopes()[scope]);
    let span = |id: &str, kind, name: &str| SpanUpdate {
        kind: Some(kind),
        name: Some(name.into()),
        agent: Some(before.agent.clone()),
        started_at: Some(now()),
        ..SpanUpdate::new(turn_id, id)
    };
    let verb = if is_reset { "reset" } else { "edited" };
    let root = SpanUpdate {
        note: Some(STATE_EDITS[usize::from(is_reset)].into()),
        input: Some(json!({"scope": name})),

        conversation_id: before.conversation_id.clone(),
        user_id: before.user_id.clone(),
        ..span(StepId::root().as_str(), Kind::Trigger, &format!("A person {verb} the {name} state"))
    };
    let card = SpanUpdate {
        parent_id: Some(root.id.clone()),
        input: Some(old.clone().into()),
        output: Some(new.clone().into()),
        ..span(&format!("state.{name}"), Kind::State, name)
    };
    [root, card]
}
