//! The history of a system prompt, read from the turns that had it.

use trace::{
    PromptVersion, TurnFilter,
    condition::{Check, Condition},
    diff,
    gist_rules::system_prompt,
};

use super::Live;
use crate::store::StoreError;

type Result<T> = std::result::Result<T, StoreError>;

impl Live {
    pub async fn prompt_version(&self, version: &str) -> Result<Option<PromptVersion>> {
        self.catch_up_for_query().await;
        let Some((id, turns)) = self.store.first_with_label("prompt", version).await? else { return Ok(None) };
        let Some(first) = self.listed_turn(&id).await? else { return Ok(None) };

        let has_prompt = Condition { key: "has".into(), value: "prompt".into(), check: Check::Has("prompt".into()) };
        let same_agent = first.agents.first().map(|name| Condition::label("agent", name));
        let before = TurnFilter {
            project: first.project.clone(),
            conditions: same_agent.into_iter().chain([has_prompt]).collect(),
            to: Some(first.started_at),
            forks: Some(false),
            limit: Some(200),
            ..TurnFilter::default()
        };
        let earlier = self.turns(&before).await?.turns;
        let previous = earlier.into_iter().find(|turn| turn.name == first.name && turn.prompt != first.prompt);

        let text = self.prompt_text(&id).await?;
        let previous_text = match &previous {
            Some(turn) => self.prompt_text(&turn.id).await?,
            None => None,
        };
        Ok(Some(PromptVersion {
            version: version.into(),
            first_seen: first.started_at,
            first_turn: id,
            first_release: first.release,
            turns,
            changes: previous_text.zip(text.as_ref()).map(|(before, now)| diff::changes(&before, now)),
            text,
            previous: previous.and_then(|turn| turn.prompt),
        }))
    }

    /// The main system prompt of a turn, as its author wrote it.
    pub async fn prompt_text(&self, turn_id: &str) -> Result<Option<String>> {
        let Some(stored) = self.store.turn(turn_id).await? else { return Ok(None) };
        let state = &stored.state;
        // The server's own agents add their state to what their author wrote.
        let root = self.store.payloads(stored.key, state.root().as_slice()).await?.pop().unwrap_or_default();
        if let Some(written) =
            root.attributes.get("instructions").and_then(|text| text.as_str()).filter(|_| state.head.origin.is_own())
        {
            return Ok(Some(written.into()));
        }
        let call = state.main_call().and_then(|call| state.position(&call.id));
        let payload = self.store.payloads(stored.key, call.as_slice()).await?.pop();
        Ok(payload.and_then(|payload| system_prompt(&payload.input?)))
    }
}
