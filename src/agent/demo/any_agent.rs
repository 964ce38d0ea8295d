//! The demo model's rules for an agent it does not know: call the tool that the message names, and report back.

use serde_json::{Value, json};
use trace::{message::ToolSpec, shorten};
use unicode_segmentation::UnicodeSegmentation;

use super::situation::{Move, Situation, call};

const NOT_OFFERED: [&str; 4] = ["think", "analyze", "set_state", "search_knowledge"];

pub fn choose(situation: &Situation) -> Move {
    if let Some(done) = situation.done.last() {
        return Move::Say(match &done.result {
            Ok(Value::String(text)) => format!("`{}` returned:\n\n{}", done.name, shorten(text, 2_000)),
            Ok(json) => format!("`{}` returned:\n\n```json\n{}\n```", done.name, shorten(&format!("{json:#}"), 2_000)),
            Err(error) => format!("`{}` failed: {error}", done.name),
        });
    }
    let offered: Vec<&ToolSpec> =
        situation.tools.iter().filter(|tool| !NOT_OFFERED.contains(&tool.name.as_str())).collect();
    let named = |name: &str| {
        let words = name.to_lowercase();
        let matched = words.split(['_', '-']).filter(|word| word.len() > 2 && situation.mentions(&[word])).count();
        matched + usize::from(situation.lowered.contains(&words)) * 10
    };
    match offered.iter().rev().filter(|tool| named(&tool.name) > 0).max_by_key(|tool| named(&tool.name)) {
        Some(tool) => call(&tool.name, arguments(&situation.text, &tool.parameters)),
        None if situation.has_tool("search_knowledge") => call("search_knowledge", json!({"query": situation.text})),
        None => {
            let lines: String =
                offered.iter().map(|tool| format!("\n- `{}` {}", tool.name, tool.description)).collect();
            let can = if lines.is_empty() {
                "This agent has no tools for me to call.".into()
            } else {
                format!("Name a tool and I will call it:\n{lines}")
            };
            Move::Say(format!(
                "I am the offline demo model and cannot answer that. {can}\n\nFor real answers, name a real `model`: in your program's own code, in the configuration, or with `--model openai:NAME`."
            ))
        }
    }
}

/// JSON in the message, or else its quoted text and numbers in the order of the schema's properties.
fn arguments(text: &str, schema: &Value) -> Value {
    let written = text.find('{').and_then(|start| serde_json::from_str(text.get(start..=text.rfind('}')?)?).ok());
    written.unwrap_or_else(|| {
        let mut numbers = text.unicode_words().filter_map(|word| word.parse::<serde_json::Number>().ok());
        let mut quoted = text.split('"').skip(1).step_by(2);
        let is_required =
            |name: &str| schema["required"].as_array().is_none_or(|required| required.iter().any(|it| it == name));
        let mut guess = |(name, property): (&String, &Value)| {
            let value = match property["type"].as_str() {
                Some("number" | "integer") => numbers.next().map(Value::Number),
                Some("boolean") => is_required(name).then_some(true.into()),
                _ => quoted
                    .next()
                    .map(Into::into)
                    .or_else(|| Some(numbers.next()?.to_string().into()))
                    .or(is_required(name).then(|| text.into())),
            };
            Some((name.clone(), value?))
        };
        Value::Object(schema["properties"].as_object().into_iter().flatten().filter_map(&mut guess).collect())
    })
}
