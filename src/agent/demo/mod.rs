//! The offline demo model. Rules choose its reply, which it streams as an OpenAI-compatible server would, so the
//! loop and the tools around it are the real ones.

mod any_agent;
mod chart;
mod leads;
mod situation;
mod support;
mod tools;

use std::time::Duration;

use formats::rules::Price;
use futures::{StreamExt, stream::BoxStream};
use serde_json::{Value, json};
pub use tools::run_tool;
use trace::message::Request;
use unicode_segmentation::UnicodeSegmentation;

use self::situation::{Move, Situation};

/// USD per million tokens. Nobody is charged.
pub const RATE: Price = Price { input: 3.0, output: 15.0, cached_input: None, cache_write: None };
pub const FOR_PROXY: crate::proxy::Demo = crate::proxy::Demo { script: stream, rate: RATE };
pub const ARTICLES: [(&str, &str); 3] = [
    ("returns.md", include_str!("articles/returns.md")),
    ("shipping.md", include_str!("articles/shipping.md")),
    ("warranty.md", include_str!("articles/warranty.md")),
];
const FIRST_TOKEN: Duration = Duration::from_millis(350);
const PER_WORD: Duration = Duration::from_millis(35);
/// A long reply streams faster, so that none takes more than about this.
const LONGEST_REPLY: Duration = Duration::from_millis(2_500);

/// One token for each word, number or sign.
fn count_tokens(text: &str) -> usize {
    text.split_word_bounds().filter(|piece| !piece.trim().is_empty()).count()
}

fn count_input(request: &Request) -> usize {
    let mut tokens = 0;
    for message in &request.messages {
        tokens += count_tokens(&message.text());
        tokens += message.results().map(|result| count_tokens(&result.text)).sum::<usize>();
        tokens += message.calls().map(|call| 1 + count_tokens(&call.arguments)).sum::<usize>();
    }
    tokens + request.tools.iter().map(|tool| json!(tool).to_string().unicode_words().count()).sum::<usize>()
}

/// All that the move writes, and the pieces in which it is streamed.
fn write(chosen: Move) -> (String, Vec<Value>) {
    match chosen {
        Move::Say(text) => {
            let words = text.split_inclusive([' ', '\n']).map(|word| json!({"content": word})).collect();
            (text, words)
        }
        Move::Report(report) => (report.to_string(), vec![json!({"content": report.to_string()})]),
        Move::Call(calls) => {
            let delta = |(index, (name, arguments)): (usize, &(String, Value))| json!({"tool_calls": [{"index": index, "function": {"name": name, "arguments": arguments.to_string()}}]});
            (json!(calls).to_string(), calls.iter().enumerate().map(delta).collect())
        }
    }
}

pub fn stream(request: &Request) -> BoxStream<'static, String> {
    let situation = Situation::of(request);
    let known_move = leads::choose(&situation).or_else(|| support::choose(&situation));
    let (written, deltas) = write(known_move.unwrap_or_else(|| any_agent::choose(&situation)));
    let usage = json!({"prompt_tokens": count_input(request), "completion_tokens": count_tokens(&written)});
    let pace = PER_WORD.min(LONGEST_REPLY / deltas.len().max(1) as u32);
    let chunks = deltas.into_iter().map(|delta| json!({"choices": [{"delta": delta}]}));
    let last_chunk = json!({"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": usage});
    let paced = futures::stream::iter(chunks.chain([last_chunk]).enumerate()).then(move |(index, chunk)| async move {
        tokio::time::sleep(if index == 0 { FIRST_TOKEN } else { pace }).await;
        chunk.to_string()
    });
    paced.boxed()
}
