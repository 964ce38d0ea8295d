//! A report as one page that loads nothing and runs nothing.

use html_escape::{encode_double_quoted_attribute, encode_text};
use trace::{SpanDetail, Turn, commands::IMAGE_TYPES, shown};

use super::parts::{Report, Section, Step};

pub const HTML_START: &str = include_str!("start.html");
pub const HTML_END: &str = "</main>\n</html>\n";

fn section((label, text): &Section) -> String {
    format!("<h3>{}</h3><pre>\n{}</pre>\n", encode_text(label), encode_text(text))
}

fn step(step: &Step<'_>) -> String {
    let pictures = step
        .images
        .iter()
        .filter(|image| IMAGE_TYPES.contains(&image.mime_type.as_str()) || image.mime_type == "image/svg+xml");
    let pictures = pictures.map(|image| {
        format!("<img alt=\"An image\" src=\"{}\">\n", encode_double_quoted_attribute(&shown::data_url(image)))
    });
    let body: String = step.sections.iter().map(section).chain(pictures).collect();
    format!(
        "<details style=\"margin-left:{}px\"{}><summary><b>{}</b> <span>{}</span></summary>\n{body}</details>\n",
        step.depth * 16,
        if step.is_suspect { " class=\"suspect\" open" } else { "" },
        encode_text(&step.heading),
        encode_text(&step.figures),
    )
}

/// Goes between [`HTML_START`] and [`HTML_END`].
pub fn html(turn: &Turn, spans: &[SpanDetail]) -> String {
    let report = Report::of(turn, spans);
    let fact = |(label, text): &Section| format!("<dt>{}</dt><dd>{}</dd>\n", encode_text(label), encode_text(text));
    format!(
        "<article>\n<h1>{}</h1>\n<dl>\n{}</dl>\n{}<h2>Steps</h2>\n{}</article>\n",
        encode_text(&report.title),
        report.facts.iter().map(fact).collect::<String>(),
        report.exchange.iter().map(section).collect::<String>(),
        report.steps.iter().map(step).collect::<String>(),
    )
}
