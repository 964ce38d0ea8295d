//! A response as Python prints it.

use serde_json::{Value, json};

use crate::{
    python_literal::{LiteralError, parse, parse_start},
    sources::PrintedError,
};

const TELLTALES: [&str; 5] = ["intermediate_steps", "executionStats", "AgentResponse(", "tool_steps", "usedCredits"];

/// `None` if the text does not look like aiXplain's.
pub fn parse_printed(text: &str) -> Option<Result<Vec<Value>, PrintedError>> {
    if !TELLTALES.iter().any(|telltale| text.contains(telltale)) {
        return None;
    }
    // Text that was copied from a web page has no-break spaces between its fields.
    Some(responses(text).or_else(|_| responses(&text.replace('\u{a0}', " "))))
}

fn responses(text: &str) -> Result<Vec<Value>, PrintedError> {
    let mut starts: Vec<usize> =
        ["AgentResponse(", "ModelResponse("].iter().flat_map(|call| text.match_indices(call)).map(|m| m.0).collect();
    starts.retain(|&at| at == 0 || text[..at].ends_with(['\n', '\r']));
    starts.sort_unstable();
    if !starts.is_empty() {
        let ends = starts.iter().skip(1).copied().chain([text.len()]);
        return starts.iter().zip(ends).map(|(&start, end)| wrapped(&text[start..end])).collect();
    }
    let start = text.find(['{', '[']).ok_or(PrintedError::Lacks("dict or list"))?;
    Ok(match parse_start(&text[start..])?.0 {
        Value::Array(items) => items.iter().map(crate::json::unpacked).collect(),
        one => vec![one],
    })
}

/// The printed call is not valid Python: what is inside `data='…'` is not escaped.
fn wrapped(text: &str) -> Result<Value, PrintedError> {
    let (head, data) = text.split_once("data=").ok_or(PrintedError::Lacks("`data=`"))?;
    let (data, tail) = match data.split_once("AgentResponseData(").filter(|(before, _)| before.len() < 2) {
        Some((_, fields)) => agent_data(fields)?,
        None => parse_start(data.trim_start_matches(['\'', '"']))?,
    };
    let outside = format!("{head}{tail}");
    let argument =
        |name: &str| outside.rsplit_once(name).and_then(|(_, rest)| parse_start(rest).ok()).map(|found| found.0);
    let status = ["FAILED", "IN_PROGRESS", "SUCCESS"].into_iter().find(|status| head.contains(status));
    Ok(json!({
        "status": status, "data": data, "error_message": argument("error_message="),
        "used_credits": argument("used_credits="), "run_time": argument("run_time="),
    }))
}

/// `input` and `output` are printed with no quotes, so only the fields after them say where they end.
fn agent_data(text: &str) -> Result<(Value, &str), PrintedError> {
    let (texts, rest) = text.split_once(", intermediate_steps=").ok_or(PrintedError::CutOff)?;
    let (texts, session_id) = texts.rsplit_once(", session_id=").ok_or(PrintedError::CutOff)?;
    let texts = texts.trim_start().strip_prefix("input=").ok_or(PrintedError::CutOff)?;
    let literal = parse_start(texts).ok().and_then(|(input, rest)| Some((input, rest.strip_prefix(", output=")?)));
    let (input, output) =
        literal.or_else(|| texts.split_once(", output=").map(|(i, o)| (i.into(), o))).ok_or(PrintedError::CutOff)?;
    let (steps, mut rest) = parse_start(rest)?;
    let mut data = json!({
        "input": input, "output": Some(output.replace("\r\n", "\n")).filter(|output| output != "None"),
        "session_id": parse(session_id).ok(), "intermediate_steps": steps,
    });
    while let Some((name, after)) = rest.strip_prefix(", ").and_then(|field| field.split_once('=')) {
        let (value, after) = match parse_start(after) {
            Err(LiteralError::CutOff) => return Err(PrintedError::CutOff),
            Err(_) => break,
            Ok(parsed) => parsed,
        };
        (data[name], rest) = (value, after);
    }
    if rest.contains(')') { Ok((data, rest)) } else { Err(PrintedError::CutOff) }
}
