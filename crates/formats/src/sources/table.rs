//! Turns as CSV.

use trace::Turn;

const COLUMNS: [&str; 28] = [
    "id",
    "started_at",
    "status",
    "project",
    "environment",
    "conversation_id",
    "user_id",
    "agents",
    "user_message",
    "final_text",
    "error",
    "stale",
    "cost_incomplete",
    "error_count",
    "duration_ms",
    "iterations",
    "llm_calls",
    "api_calls",
    "input_tokens",
    "output_tokens",
    "cost_usd",
    "credits",
    "release",
    "tags",
    "metadata",
    "prompt",
    "flags",
    "scores",
];

fn line(cells: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<u8> {
    let mut writer = csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).from_writer(Vec::new());
    writer.write_record(cells).ok();
    writer.into_inner().unwrap_or_default()
}

/// The byte order mark makes spreadsheets read the file as UTF-8.
pub fn header() -> Vec<u8> {
    ["\u{feff}".as_bytes(), &line(COLUMNS)].concat()
}

/// A spreadsheet would run text that starts like a formula, unless an apostrophe comes first.
fn text(cell: &str) -> String {
    const SIGNS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
    // A spreadsheet that separates at semicolons or tabs starts a cell after each, and a row at each line's end.
    const CELL_ENDS: [char; 4] = [';', '\t', '\r', '\n'];
    let mut guarded = String::from(if cell.starts_with(['\t', '\r']) { "'" } else { "" });
    for piece in cell.split_inclusive(CELL_ENDS) {
        if piece.trim_start_matches(|c: char| c.is_whitespace() || c == '"').starts_with(SIGNS) {
            guarded.push('\'');
        }
        guarded.push_str(piece);
    }
    guarded
}

pub fn row(turn: &Turn) -> Vec<u8> {
    let optional = |cell: &Option<String>| text(cell.as_deref().unwrap_or_default());
    let count = |number: Option<u64>| number.map(|n| n.to_string()).unwrap_or_default();
    let amount = |number: Option<f64>| number.map(|n| n.to_string()).unwrap_or_default();
    let scores = turn.scores.iter().filter_map(|score| Some(format!("{}={}", score.name, score.value_text()?)));
    let cells: [String; COLUMNS.len()] = [
        text(&turn.id),
        turn.started_at.to_string(),
        turn.status.as_str().into(),
        optional(&turn.project),
        optional(&turn.environment),
        optional(&turn.conversation_id),
        optional(&turn.user_id),
        text(&turn.agents.join(", ")),
        optional(&turn.user_message),
        optional(&turn.final_text),
        optional(&turn.error),
        turn.stale.to_string(),
        turn.cost_incomplete.to_string(),
        turn.error_count.to_string(),
        amount(turn.duration_ms),
        turn.iterations.to_string(),
        turn.llm_calls.to_string(),
        count(turn.api_calls),
        count(turn.input_tokens),
        count(turn.output_tokens),
        amount(turn.cost_usd),
        amount(turn.credits),
        optional(&turn.release),
        text(&turn.tags.join(", ")),
        if turn.metadata.is_empty() { String::new() } else { text(&serde_json::json!(turn.metadata).to_string()) },
        optional(&turn.prompt),
        turn.flags.iter().map(|flag| flag.as_str()).collect::<Vec<_>>().join(", "),
        text(&scores.collect::<Vec<_>>().join(", ")),
    ];
    line(cells)
}
