//! Writing a turn as a test that it passes.

use serde_json::json;
use trace::{Kind, Status};
use unicode_segmentation::UnicodeSegmentation;

use super::{Expect, ExpectedCall, Json, Recorded, SavedTest, Trigger, judge::calls};
use crate::agent::{
    Agents, Refusal,
    journal::{self, BEFORE, Context, REQUEST, Request, ToolRecord},
    state::State,
};

const HEADER: &str = "# Run with: agent-steps test FILE\n# Edit [expect] freely. Tools answer from [[recorded]], so nothing real happens.\n\n";
const WORDS_EXPECTED: usize = 2;
/// Room for a model that is a little wordier next time.
const COST_MARGIN: f64 = 2.0;

/// Numbers first, since a model rewords everything else; then the longest words.
fn telling_words(answer: &str) -> Vec<String> {
    let mut words: Vec<&str> = answer.unicode_words().filter(|word| word.len() > 2 && *word != "redacted").collect();
    words.sort_by_key(|word| (!word.contains(|c: char| c.is_ascii_digit()), std::cmp::Reverse(word.len()), *word));
    words.dedup();
    words.into_iter().take(WORDS_EXPECTED).map(Into::into).collect()
}

fn unless_empty(state: &State) -> Option<Json> {
    (!state.is_empty()).then(|| Json(json!(state)))
}

impl Agents {
    pub async fn save_as_test(&self, turn_id: &str) -> Result<String, Refusal> {
        let (turn, spans) = self.live.whole(turn_id, false).await?.ok_or_else(|| Refusal::no_turn(turn_id))?;
        if turn.status == Status::Running || turn.status == Status::Paused {
            return Err(Refusal::Conflict("this turn has not ended; save it once it has".into()));
        }
        if matches!(turn.status, Status::Cancelled | Status::Incomplete) {
            return Err(Refusal::Conflict(
                "this turn was cut short, which a test cannot repeat; save one that ran to its end".into(),
            ));
        }
        // Only the redacted bodies: this file is served.
        let entries = self.live.journal(turn_id, None).await?;
        let entry = |step: &str| entries.iter().find(|entry| entry.step == step).map(|entry| &entry.body);
        let request: Option<Request> = entry(REQUEST).and_then(journal::value_of);
        let (Some(request), before) =
            (request, entry(BEFORE).and_then(journal::value_of::<Context>).unwrap_or_default())
        else {
            return Err(Refusal::Conflict("only a turn that was started here can be saved as a test; add its agent to the configuration and chat with it".into()));
        };

        let tool_spans = spans.iter().filter(|detail| detail.span.kind.is_tool_call());
        let records = tool_spans.filter_map(|detail| journal::value_of::<ToolRecord>(entry(&detail.span.id)?));
        let recorded = records.map(|ToolRecord { name, arguments, outcome }| Recorded {
            tool: name,
            arguments: Some(Json(arguments)),
            edited_arguments: outcome.edited_arguments.map(Json),
            state: unless_empty(&outcome.state),
            result: outcome.error.is_none().then_some(Json(outcome.result)),
            error: outcome.error,
            direct_message: outcome.message,
        });
        let billed = spans
            .iter()
            .filter(|detail| detail.span.kind == Kind::Llm)
            .filter_map(|detail| detail.span.cost_usd)
            .reduce(|a, b| a + b);
        // A fork's reused spans show edited arguments, so the journal is asked what the model said.
        let tool_spans = spans.iter().filter(|detail| detail.span.kind.is_tool_call());
        let expected = calls(&spans).into_iter().zip(tool_spans).map(|((name, shown), detail)| {
            let said = entry(&detail.span.id).and_then(journal::value_of::<ToolRecord>).map(|record| record.arguments);
            ExpectedCall { name, arguments: said.or(shown).map(Json) }
        });
        let test = SavedTest {
            expect: Expect {
                status: Some(turn.status),
                answer_contains: telling_words(turn.final_text.as_deref().unwrap_or_default()),
                answer_lacks: Vec::new(),
                max_iterations: Some(turn.iterations),
                max_cost_usd: billed
                    .filter(|_| !turn.cost_incomplete)
                    .map(|usd| (usd * COST_MARGIN * 1e4).ceil() / 1e4),
                // Members work in parallel.
                tools_in_order: Some(!spans.iter().any(|detail| detail.span.is_member())),
                tools: Some(expected.collect()),
            },
            recorded: recorded.collect(),
            state: unless_empty(&before.state),
            history: before.history.into_iter().map(Json).collect(),
            trigger: request.trigger.map(|fired| Trigger {
                name: fired.name,
                event: fired.event,
                payload: Json(fired.payload),
            }),
            agent: request.agent,
            message: request.text,
            user_id: request.user_id,
        };
        let toml = toml::to_string_pretty(&test)
            .map_err(|error| Refusal::Conflict(format!("this turn cannot be written as TOML: {error}")))?;
        Ok(format!("{HEADER}{toml}"))
    }
}
