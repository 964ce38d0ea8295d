//! What a report says of a turn, whichever way it is written.

use serde_json::Value;
use trace::{
    Image, Kind, Score, SpanDetail, Status, Turn, chat, format,
    message::{Part, Role},
    outline::{Item, Outline},
    shown,
};

/// A label, and the text under it.
pub type Section = (String, String);

pub struct Report<'a> {
    pub title: String,
    pub facts: Vec<Section>,
    pub exchange: Vec<Section>,
    pub steps: Vec<Step<'a>>,
}

pub struct Step<'a> {
    pub depth: usize,
    pub heading: String,
    pub figures: String,
    /// It failed, or is flagged.
    pub is_suspect: bool,
    pub sections: Vec<Section>,
    pub images: &'a [Image],
}

fn readable(value: &Value) -> String {
    value.as_str().map_or_else(|| format!("{value:#}"), Into::into)
}

fn said(message: &Value, default_role: Role) -> Section {
    let message = shown::read_message(message, default_role);
    let line = |part: &Part| match part {
        Part::Text(text) | Part::Reasoning(text) => Some(text.clone()),
        Part::Call(call) => Some(format!("{} {}", call.name, call.arguments)),
        Part::Result(result) => Some(result.text.clone()),
        Part::Image(_) | Part::ImageUrl(_) => Some("(an image)".into()),
        Part::Opaque(_) => None,
    };
    (message.role.as_str().into(), message.parts.iter().filter_map(line).collect::<Vec<_>>().join("\n"))
}

fn score_line(score: &Score) -> Section {
    let parts = [score.value_text(), score.comment.clone(), score.author.as_ref().map(|author| format!("by {author}"))];
    (format!("Score {}", score.name), parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
}

fn sections(SpanDetail { span, payload }: &SpanDetail) -> Vec<Section> {
    let prose = [
        ("Error", payload.error.as_ref().or(span.error_preview.as_ref())),
        ("Task", payload.task.as_ref()),
        ("Thought", payload.thought.as_ref()),
    ];
    let mut sections: Vec<Section> =
        prose.into_iter().filter_map(|(label, text)| Some((label.into(), text?.clone()))).collect();
    let labels = match span.kind {
        Kind::State => ["Before", "After"],
        Kind::Llm => ["Sent", "Reply"],
        _ => ["Input", "Output"],
    };
    for ((label, value), role) in
        labels.into_iter().zip([&payload.input, &payload.output]).zip([Role::User, Role::Assistant])
    {
        let Some(value) = value else { continue };
        match chat::listed(value) {
            messages if span.kind == Kind::Llm && !messages.is_empty() => {
                sections.extend(
                    messages.iter().map(|it| said(it, role)).map(|(role, text)| (format!("{label}: {role}"), text)),
                );
            }
            _ => sections.push((label.into(), readable(value))),
        }
    }
    sections
}

fn step<'a>(turn: &Turn, detail: &'a SpanDetail, depth: usize) -> Step<'a> {
    let span = &detail.span;
    let usage = span.usage.unwrap_or_default();
    let flags: Vec<String> =
        turn.flagged_steps.iter().filter(|it| it.span_id == span.id).map(|it| it.flag.in_words().into()).collect();
    let figures = [
        span.status.as_str().into(),
        span.note.clone().unwrap_or_default(),
        format::duration(span.duration_ms()),
        format::tokens(usage.input_tokens, usage.output_tokens),
        format::spend(span.cost_usd, false, span.credits),
    ];
    let mut sections = sections(detail);
    sections.extend(turn.scores.iter().filter(|score| score.span_id.as_ref() == Some(&span.id)).map(score_line));
    Step {
        depth,
        heading: format!(
            "{} {}",
            span.kind.as_str(),
            span.model.as_ref().filter(|_| span.kind == Kind::Llm).unwrap_or(&span.name)
        ),
        is_suspect: span.status == Status::Error || !flags.is_empty(),
        figures: format::known(figures.into_iter().chain(flags), " · "),
        sections,
        images: &detail.payload.images,
    }
}

impl<'a> Report<'a> {
    pub fn of(turn: &Turn, spans: &'a [SpanDetail]) -> Self {
        let mut facts: Vec<Section> = vec![
            ("Turn".into(), turn.id.clone()),
            ("Status".into(), turn.status.as_str().into()),
            ("Started".into(), turn.started_at.to_string()),
            ("Total".into(), format::totals(turn, ", ") + if turn.simulated { " (simulated cost)" } else { "" }),
            ("Conversation".into(), turn.conversation_id.clone().unwrap_or_default()),
        ];
        facts.extend(turn.labels());
        facts.extend(turn.flags.iter().map(|flag| ("Flag".into(), flag.in_words().into())));
        facts.extend(turn.scores.iter().filter(|score| score.span_id.is_none()).map(score_line));
        facts.extend(turn.warnings.iter().map(|warning| ("Warning".into(), warning.clone())));
        facts.retain(|(_, text)| !text.is_empty());

        let exchange = [("Message", &turn.user_message), ("Answer", &turn.final_text), ("Error", &turn.error)];
        let light: Vec<_> = spans.iter().map(|detail| &detail.span).collect();
        let mut steps = Vec::new();
        // A derived iteration has no step of its own here, so what lies within it moves up.
        let mut holders: Vec<usize> = Vec::new();
        for (item, depth) in Outline::of(turn, &light).rows(Item::Top) {
            holders.retain(|&holder| holder < depth);
            if let Item::Span(at) = item {
                steps.push(step(turn, &spans[at], holders.len()));
                holders.push(depth);
            }
        }
        Self {
            title: trace::shorten(turn.title(), 120),
            facts,
            exchange: exchange.into_iter().filter_map(|(label, text)| Some((label.into(), text.clone()?))).collect(),
            steps,
        }
    }
}
