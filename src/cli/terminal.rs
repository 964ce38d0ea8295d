//! Turns and spans as coloured lines of text.

use anstyle::{AnsiColor, Style};
use trace::{
    Kind, Preview, Span, Status, Turn, TurnDetail, format,
    outline::{Item, Outline},
    shorten,
};

pub const DIM: Style = Style::new().dimmed();
pub const BOLD: Style = Style::new().bold();
const WIDTH: usize = 120;

/// Trace content must not steer the terminal.
pub fn plain(text: &str) -> String {
    text.chars().filter(|&c| !c.is_control() || c == '\n' || c == '\t').collect()
}

pub fn one_line(text: &str, chars: usize) -> String {
    shorten(&plain(text).split_whitespace().collect::<Vec<_>>().join(" "), chars)
}

pub fn mark(status: Status) -> String {
    let (sign, colour) = match status {
        Status::Ok => ("✓", AnsiColor::Green),
        Status::Error => ("✗", AnsiColor::Red),
        Status::Running => ("…", AnsiColor::Blue),
        Status::Paused => ("‖", AnsiColor::Yellow),
        Status::Cancelled | Status::Incomplete => ("⊘", AnsiColor::Yellow),
    };
    let style = colour.on_default();
    format!("{style}{sign}{style:#}")
}

fn style(kind: Kind) -> Style {
    match kind {
        Kind::Tool => AnsiColor::Magenta.on_default(),
        Kind::Knowledge => AnsiColor::Green.on_default(),
        Kind::Message => AnsiColor::Blue.on_default(),
        Kind::State => AnsiColor::Cyan.on_default(),
        Kind::Trigger | Kind::Reasoning | Kind::Plan | Kind::Review => AnsiColor::Yellow.on_default(),
        _ => DIM,
    }
}

pub fn span_line(span: &Span) -> String {
    let preview = |preview: &Option<Preview>| preview.as_ref().map(|it| one_line(&it.with_ellipsis(), WIDTH));
    let (input, output) = (preview(&span.input_preview), preview(&span.output_preview));
    let usage = span.usage.unwrap_or_default();
    let content = match span.kind {
        Kind::Llm => {
            let figures = [
                format::tokens(usage.input_tokens, usage.output_tokens),
                format::spend(span.cost_usd, false, span.credits),
            ];
            Some(format::known(figures, " ")).filter(|text| !text.is_empty())
        }
        Kind::Tool | Kind::Knowledge | Kind::State => {
            [input, output].into_iter().flatten().reduce(|input, output| format!("{input} → {output}"))
        }
        Kind::Message | Kind::Reasoning | Kind::Plan | Kind::Review => output,
        _ => span.task_preview.as_deref().map(|task| one_line(task, WIDTH)),
    };
    let name = if span.kind == Kind::Llm { span.model.as_ref().unwrap_or(&span.name) } else { &span.name };
    let (style, red) = (style(span.kind), AnsiColor::Red.on_default());
    let parts = [
        Some(format!("{} {style}{}{style:#}", mark(span.status), span.kind.as_str())),
        (span.kind != Kind::Message).then(|| format!("{BOLD}{}{BOLD:#}", one_line(name, 60))),
        span.note.as_deref().map(|note| format!("({})", one_line(note, 60))),
        content,
        span.duration_ms().map(|ms| format!("{DIM}{}{DIM:#}", format::duration(Some(ms)))),
        span.reused.then(|| "reused".into()),
        span.error_preview.as_deref().map(|error| format!("{red}{}{red:#}", one_line(error, 2 * WIDTH))),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

pub fn turn_line(turn: &Turn) -> String {
    let failed = if turn.error_count > 0 { format!(" ({} failed)", turn.error_count) } else { String::new() };
    format!(
        "{} {:<10} {} {DIM}{:.19}Z{DIM:#} {:>7} {:>9}  {}{failed}",
        mark(turn.status),
        turn.status.as_str(),
        one_line(&turn.id, 256),
        turn.started_at.to_string(),
        format::duration(turn.duration_ms),
        format::turn_spend(turn),
        one_line(turn.title(), 70),
    )
}

pub fn total_line(turn: &Turn) -> String {
    let simulated = if turn.simulated { " (simulated cost)" } else { "" };
    format!("{} {DIM}Total: {}{simulated}{DIM:#}", mark(turn.status), format::totals(turn, ", "))
}

/// One line for each step, and with `ids` the span id that it can be read by.
pub fn tree(TurnDetail { turn, spans, .. }: &TurnDetail, raw: bool, ids: bool) -> Vec<String> {
    let outline = if raw { Outline::raw(turn, spans) } else { Outline::of(turn, spans) };
    let line = |(item, depth): (Item, usize)| {
        let text = match (item, outline.iteration(item)) {
            (_, Some(it)) => format!(
                "{BOLD}Iteration {}{BOLD:#} {DIM}{}{DIM:#}",
                it.number,
                one_line(it.exit_reason.as_deref().unwrap_or_default(), 40)
            ),
            (Item::Span(at), _) if ids => format!("{} [span {}]", span_line(&spans[at]), spans[at].id),
            (Item::Span(at), _) => span_line(&spans[at]),
            (Item::Reply(at), _) => span_line(&Span { kind: Kind::Message, ended_at: None, ..Span::clone(&spans[at]) }),
            _ => "? The parent of these steps never arrived".into(),
        };
        format!("{DIM}{}{DIM:#}{text}", "│ ".repeat(depth))
    };
    outline.rows(Item::Top).into_iter().map(line).collect()
}
