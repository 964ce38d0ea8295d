//! Writes a turn as a test that it passes.

use formats::{rules::unmask::shows, sources::RecordedCall};
use serde_json::{Value, json};
use trace::{Kind, MASK, Score, SpanDetail, Status, Turn, message::Role, score::HELPFUL, shorten, shown};
use unicode_segmentation::UnicodeSegmentation;

use super::{
    expectations::calls,
    file::{Expect, ExpectedCall, Recorded, SavedTest, Trigger},
    model_calls,
    toml_json::Json,
};
use crate::{
    agent::Host,
    journal::{Journal, Recipe, Request, State, ToolCallRecord},
    live::View,
    playback::{self, SpanTree, told},
    refusal::Refusal,
};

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
    let tool_calls = playback::tool_calls(&spans, &journal);
    let running =
        playback::unwrapped_tools(tool_calls.iter().map(|(detail, call)| (*detail, &call.outcome))).join(", ");
    let is_remote = journal.request().is_some_and(|request| request.recipe.is_remote());
    let mut tool_calls: Vec<ToolCallRecord> = tool_calls.into_iter().map(|(_, call)| call).collect();
    let mut expected_calls = calls(&spans, &journal);
    if journal.request().is_none() && !spans.iter().any(|detail| detail.span.proxied) {
        tool_calls = told::tool_calls_in(&spans).into_iter().map(told::readable).collect();
        expected_calls = tool_calls.iter().map(|call| (call.name.clone(), Some(call.arguments.clone()))).collect();
    }
    let recorded: Vec<Recorded> = tool_calls.into_iter().filter(|_| !is_remote).map(recorded).collect();
    let model_calls = playback::model_calls(&spans, &journal).into_iter().map(|(_, call)| call);
    let same_results = if recorded.is_empty() { None } else { Some(true) };
    let mut test = SavedTest {
        message: turn.user_message.clone().unwrap_or_default(),
        expect: Expect { same_results, ..expectations(&turn, &spans, expected_calls) },
        recorded,
        model_calls: model_calls::write(&model_calls.filter(|_| !is_remote).collect::<Vec<_>>()),
        ..SavedTest::default()
    };
    disown_answer(&mut test, &turn);
    match journal.request() {
        Some(request) => add_request(&mut test, host, request, &journal),
        None => add_history(&mut test, &spans)?,
    }
    let toml = toml::to_string_pretty(&test)
        .map_err(|error| Refusal::Conflict(format!("this turn cannot be written as TOML: {error}")))?;
    let header = header(&test, journal.request().map(|request| &request.recipe), &running);
    Ok(Saved { toml: format!("{header}\n\n{toml}"), note: test.note })
}

/// A turn that somebody called unhelpful is kept to be mended, so its test must not ask for the same steps and answer again.
fn disown_answer(test: &mut SavedTest, turn: &Turn) {
    let is_thumbs_down = |score: &&Score| score.name == HELPFUL && score.value_text().as_deref() == Some("0");
    let Some(score) = turn.scores.iter().find(is_thumbs_down) else { return };
    test.expect = Expect { status: Some(Status::Ok), ..Expect::default() };
    let why = score.comment.as_ref().map(|comment| format!(" ({})", shorten(comment, 300))).unwrap_or_default();
    test.note = Some(format!(
        "The saved turn was marked as not helpful{why}. Say under [expect] what a good one does, such as with `judge` or `answer_contains`."
    ));
}

fn header(test: &SavedTest, recipe: Option<&Recipe>, running_tools: &str) -> String {
    let flag = if test.agent.is_some() { "" } else { "--agent NAME " };
    // A tool's name may come from outside, and must not end the comment.
    let running_tools = running_tools.replace(char::is_control, " ");
    let tools = match recipe {
        Some(Recipe::Agent(_) | Recipe::Team(_)) => RECORDED_TOOLS.into(),
        Some(Recipe::Remote) => REMOTE_TOOLS.into(),
        _ if running_tools.is_empty() => {
            "The program itself runs, and the model is sent the results in [[recorded]].".into()
        }
        _ => format!(
            "The model is sent the results in [[recorded]].\n# These tools really run each time, unless they are wrapped with `tool`: {running_tools}."
        ),
    };
    let offline = if test.model_calls.is_empty() {
        ""
    } else {
        "\n# With --offline, [[model_calls]] answers in place of the model."
    };
    format!("# Run with: agent-steps test {flag}FILE\n# Edit [expect] freely. {tools}{offline}")
}

fn add_request(test: &mut SavedTest, host: &Host, request: &Request, journal: &Journal) {
    let before = journal.before().cloned().unwrap_or_default();
    if !matches!(request.recipe, Recipe::Trace(_)) {
        test.agent = Some(request.agent.clone());
        test.note =
            test.note.take().into_iter().chain(note(host, request)).reduce(|one, other| format!("{one} {other}"));
    }
    test.message.clone_from(&request.text);
    test.images.clone_from(&request.images);
    test.user_id.clone_from(&request.user_id);
    test.trigger =
        request.trigger.clone().map(|it| Trigger { name: it.name, event: it.event, payload: Json(it.payload) });
    test.state = unless_empty(&before.state);
    test.history = before.history.iter().flat_map(shown::write_messages).map(Json).collect();
}

/// For a turn that was only watched: what its agent's first model call had before the user's message.
fn add_history(test: &mut SavedTest, spans: &[SpanDetail]) -> Result<(), Refusal> {
    let root = spans.iter().find(|detail| detail.span.may_be_root()).or(spans.first());
    let first_call = root.and_then(|root| SpanTree::of(spans).model_call_of(root));
    let Some(first_call) = first_call.filter(|_| !test.message.is_empty()) else {
        return Err(Refusal::conflict(
            "this trace has no user's message, or no model call with its messages, to make a test of",
        ));
    };
    let messages = RecordedCall::read(&first_call.payload).request.messages;
    let earlier = &messages[..messages.iter().rposition(|message| message.role == Role::User).unwrap_or(0)];
    test.history =
        earlier.iter().filter(|it| it.role != Role::System).flat_map(shown::write_messages).map(Json).collect();
    Ok(())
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

fn expectations(turn: &Turn, spans: &[SpanDetail], calls: Vec<(String, Option<Value>)>) -> Expect {
    let model_calls = spans.iter().filter(|detail| detail.span.kind == Kind::Llm);
    let billed = model_calls.filter_map(|detail| detail.span.cost_usd).reduce(|sum, cost| sum + cost);
    let tools = calls.into_iter().map(|(name, arguments)| ExpectedCall { name, arguments: arguments.map(Json) });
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
