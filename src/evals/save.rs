//! Writes a turn as a test that it passes.

use formats::rules::unmask::shows;
use serde_json::json;
use trace::{Kind, MASK, SpanDetail, Status, Turn, shown};
use unicode_segmentation::UnicodeSegmentation;

use super::{
    file::{Expect, ExpectedCall, Recorded, SavedTest, Trigger},
    judge::calls,
    toml_json::Json,
};
use crate::{
    agent::Host,
    journal::{Journal, Recipe, Request, State, ToolCallRecord},
    live::View,
    refusal::Refusal,
};

const HOW_TO_RUN: &str = "# Run with: agent-steps test FILE\n# Edit [expect] freely.";
const RECORDED_TOOLS: &str = "Tools answer from [[recorded]], so nothing real happens unless you pass --real-tools.";
const REMOTE_TOOLS: &str = "This agent runs elsewhere, so its tools really run each time.";
const WORDS_EXPECTED: usize = 2;
/// Room for a model that is a little wordier next time.
const COST_MARGIN: f64 = 2.0;

pub struct Saved {
    pub toml: String,
    /// Why the test may fail as it is.
    pub note: Option<String>,
}

pub async fn save(host: &Host, turn_id: &str) -> Result<Saved, Refusal> {
    let (turn, spans) = host.live.whole(turn_id, View::Shown).await?.ok_or_else(|| Refusal::no_turn(turn_id))?;
    match turn.status {
        Status::Running | Status::Paused => {
            return Err(Refusal::conflict("this turn has not ended; save it once it has"));
        }
        Status::Cancelled | Status::Incomplete => {
            return Err(Refusal::conflict(
                "this turn was cut short, which a test cannot repeat; save one that ran to its end",
            ));
        }
        Status::Ok | Status::Error => {}
    }
    let journal = Journal::load_masked(&host.live, turn_id).await?;
    let Some(request) = journal.request().cloned() else {
        return Err(Refusal::conflict(
            "only a turn that was started here can be saved as a test; add its agent to the configuration and chat with it",
        ));
    };
    let before = journal.before().cloned().unwrap_or_default();
    let tools = if request.recipe.is_remote() { REMOTE_TOOLS } else { RECORDED_TOOLS };
    let recorded: Vec<Recorded> = journal.tool_calls_of(&spans).into_iter().cloned().map(recorded).collect();
    let same_results = if recorded.is_empty() { None } else { Some(true) };
    let test = SavedTest {
        note: note(host, &request),
        expect: Expect { same_results, ..expectations(&turn, &spans, &journal) },
        recorded,
        state: unless_empty(&before.state),
        history: before.history.iter().flat_map(shown::write_messages).map(Json).collect(),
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
    Ok(Saved { toml: format!("{HOW_TO_RUN} {tools}\n\n{toml}"), note: test.note })
}

/// A test runs on the configuration, which may not be what this turn ran on.
fn note(host: &Host, request: &Request) -> Option<String> {
    let mut notes = Vec::new();
    if let Ok(entry) = host.config().entry(Some(&request.agent)) {
        let today = Recipe::from(&entry.runner);
        if !shows(&request.recipe.instructions().into(), &today.instructions().into()) {
            notes.push("This turn ran with other instructions than the configuration has. The test may fail until you put them there.".into());
        }
        if let Some(model) = request.recipe.model().filter(|&model| Some(model) != today.model()) {
            notes.push(format!("This turn ran on {model}, but the test runs on the configuration's model."));
        }
    }
    if request.text.contains(MASK) {
        notes.push(format!("The message holds a {MASK}; put a value in its place."));
    }
    if notes.is_empty() { None } else { Some(notes.join(" ")) }
}

fn expectations(turn: &Turn, spans: &[SpanDetail], journal: &Journal) -> Expect {
    let model_calls = spans.iter().filter(|detail| detail.span.kind == Kind::Llm);
    let billed = model_calls.filter_map(|detail| detail.span.cost_usd).reduce(|sum, cost| sum + cost);
    let tools = calls(spans, journal)
        .into_iter()
        .map(|(name, arguments)| ExpectedCall { name, arguments: arguments.map(Json) });
    Expect {
        status: Some(turn.status),
        error_contains: turn.error.as_deref().filter(|_| turn.status == Status::Error).and_then(first_clause),
        answer_contains: telling_words(turn.final_text.as_deref().unwrap_or_default()),
        max_iterations: Some(turn.iterations),
        max_cost_usd: billed.filter(|_| !turn.cost_incomplete).map(|usd| (usd * COST_MARGIN * 1e4).ceil() / 1e4),
        // Members work in parallel.
        tools_in_order: Some(!spans.iter().any(|detail| detail.span.is_member())),
        tools: Some(tools.collect()),
        ..Expect::default()
    }
}

/// It names the kind of failure, where the rest may hold an address or an amount.
fn first_clause(error: &str) -> Option<String> {
    Some(error.split([':', ',', '\n', '[', '…']).next()?.trim().to_owned()).filter(|clause| !clause.is_empty())
}

/// Numbers first, since a model rewords everything else; then the longest words.
fn telling_words(answer: &str) -> Vec<String> {
    let mut words: Vec<&str> = answer.unicode_words().filter(|word| word.len() > 2 && *word != "redacted").collect();
    words.sort_by_key(|word| (!word.contains(|c: char| c.is_ascii_digit()), std::cmp::Reverse(word.len()), *word));
    words.dedup();
    words.into_iter().take(WORDS_EXPECTED).map(Into::into).collect()
}

fn unless_empty(state: &State) -> Option<Json> {
    if state.is_empty() { None } else { Some(Json(json!(state))) }
}

fn recorded(ToolCallRecord { name, arguments, outcome }: ToolCallRecord) -> Recorded {
    Recorded {
        tool: name,
        pinned: Some(true).filter(|_| outcome.rejected || outcome.is_given),
        image_count: Some(outcome.images.len().try_into().unwrap_or(u8::MAX)).filter(|&count| count > 0),
        arguments: Some(Json(arguments)),
        edited_arguments: outcome.edited_arguments.map(Json),
        state: unless_empty(&outcome.state),
        result: if outcome.error.is_none() { Some(Json(outcome.result)) } else { None },
        error: outcome.error,
        direct_message: outcome.message,
    }
}
