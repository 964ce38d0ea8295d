//! The offline demo model. Rules choose its reply, which it streams as an OpenAI-compatible server would, so the
//! loop and the tools around it are the real ones.

mod any_agent;
mod chart;
mod leads;
mod support;
mod tools;

use std::time::Duration;

use formats::rules::Price;
use futures::{Stream, StreamExt};
use serde_json::{Value, json};
pub use tools::run_tool;
use trace::chat::Message;
use unicode_segmentation::UnicodeSegmentation;

/// USD per million tokens. Nobody is charged.
pub const RATE: Price = Price { input: 3.0, output: 15.0, cached_input: None, cache_write: None };
pub const ARTICLES: [(&str, &str); 3] = [
    ("returns.md", include_str!("articles/returns.md")),
    ("shipping.md", include_str!("articles/shipping.md")),
    ("warranty.md", include_str!("articles/warranty.md")),
];
const FIRST_TOKEN: Duration = Duration::from_millis(350);
const PER_WORD: Duration = Duration::from_millis(35);
/// A long reply streams faster, so that none takes more than about this.
const LONGEST_REPLY: Duration = Duration::from_millis(2_500);

enum Move {
    Say(String),
    Call(Vec<(String, Value)>),
    /// JSON for a team's roles, which nobody watches being typed.
    Report(Value),
}

fn call(name: &str, arguments: Value) -> Move {
    Move::Call(vec![(name.into(), arguments)])
}

struct Done {
    name: String,
    arguments: Value,
    result: Result<Value, String>,
}

/// What the rules go by: only what a real model would be sent.
struct Situation<'a> {
    system: String,
    text: String,
    lowered: String,
    /// The tool calls since the user last spoke.
    done: Vec<Done>,
    tools: &'a [Value],
}

impl<'a> Situation<'a> {
    fn of(messages: &[Value], tools: &'a [Value]) -> Self {
        let messages: Vec<Message> = messages.iter().map(|message| Message::read(message, "user")).collect();
        let recent = &messages[messages.iter().rposition(|message| message.role == "user").unwrap_or(0)..];
        let done = recent.iter().flat_map(|message| &message.tool_calls).filter_map(|call| {
            let text = &recent.iter().find(|message| message.tool_call_id.as_ref() == Some(&call.id))?.text;
            let json = serde_json::Deserializer::from_str(text).into_iter::<Value>().next().and_then(Result::ok);
            let result =
                json.filter(|json| json.is_object() || json.is_array()).unwrap_or_else(|| text.as_str().into());
            Some(Done {
                name: call.name.clone(),
                arguments: serde_json::from_str(&call.arguments).unwrap_or_default(),
                result: text.strip_prefix("Error: ").map_or(Ok(result), |error| Err(error.into())),
            })
        });
        let text = recent.first().map(|message| message.text.clone()).unwrap_or_default();
        let system = messages.first().filter(|message| message.role == "system").map(|message| message.text.clone());
        Self { system: system.unwrap_or_default(), lowered: text.to_lowercase(), text, done: done.collect(), tools }
    }

    fn has_tool(&self, name: &str) -> bool {
        self.tools.iter().any(|tool| tool["function"]["name"] == name)
    }

    fn mentions(&self, starts: &[&str]) -> bool {
        self.lowered.unicode_words().any(|word| starts.iter().any(|start| word.starts_with(start)))
    }

    fn result_of(&self, tool: &str) -> Option<&Result<Value, String>> {
        self.done.iter().rfind(|done| done.name == tool).map(|done| &done.result)
    }

    fn state(&self) -> Value {
        self.system.rsplit_once("changes: ").and_then(|(_, json)| serde_json::from_str(json).ok()).unwrap_or_default()
    }
}

/// One token for each word, number or sign.
fn count_tokens(text: &str) -> usize {
    text.split_word_bounds().filter(|piece| !piece.trim().is_empty()).count()
}

pub fn stream(messages: &[Value], tools: &[Value]) -> impl Stream<Item = String> + use<> {
    let situation = Situation::of(messages, tools);
    let chosen = leads::choose(&situation)
        .or_else(|| support::choose(&situation))
        .unwrap_or_else(|| any_agent::choose(&situation));
    let (written, deltas): (String, Vec<Value>) = match chosen {
        Move::Say(text) => {
            (text.clone(), text.split_inclusive([' ', '\n']).map(|word| json!({"content": word})).collect())
        }
        Move::Report(report) => (report.to_string(), vec![json!({"content": report.to_string()})]),
        Move::Call(calls) => {
            let delta = |((name, arguments), index): (&(String, Value), u32)| json!({"tool_calls": [{"index": index, "function": {"name": name, "arguments": arguments.to_string()}}]});
            (json!(calls).to_string(), calls.iter().zip(0..).map(delta).collect())
        }
    };
    let read = messages.iter().map(|message| Message::read(message, "user")).map(|message| {
        count_tokens(&message.text)
            + message.tool_calls.iter().map(|call| 1 + count_tokens(&call.arguments)).sum::<usize>()
    });
    let offered = tools.iter().map(|tool| tool["function"].to_string().unicode_words().count());
    let usage =
        json!({"prompt_tokens": read.chain(offered).sum::<usize>(), "completion_tokens": count_tokens(&written)});
    let pace = PER_WORD.min(LONGEST_REPLY / deltas.len().max(1) as u32);
    let chunks = deltas.into_iter().map(|delta| json!({"choices": [{"delta": delta}]}));
    let chunks = chunks.chain([json!({"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": usage})]);
    futures::stream::iter(chunks.enumerate()).then(move |(index, chunk)| async move {
        tokio::time::sleep(if index == 0 { FIRST_TOKEN } else { pace }).await;
        chunk.to_string()
    })
}
