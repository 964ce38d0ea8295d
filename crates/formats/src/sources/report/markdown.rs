//! A report as Markdown. All that came from the turn is code, so that none of it can be a link, an image or markup.

use trace::{SpanDetail, Turn};

use super::parts::{Report, Section};

/// More backticks in a row than the text has anywhere.
fn fence(text: &str, shortest: usize) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(shortest.max(longest_run + 1))
}

fn inline(text: &str) -> String {
    let line = text.replace(char::is_control, " ");
    let padding = if line.contains('`') { " " } else { "" };
    format!("{0}{padding}{line}{padding}{0}", fence(&line, 1))
}

fn section((label, text): &Section) -> String {
    // The file is often printed, and a terminal would act on these.
    let text = &text.replace("\r\n", "\n").replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), " ");
    format!("{}\n\n{1}text\n{text}\n{1}\n\n", inline(label), fence(text, 3))
}

pub fn markdown(turn: &Turn, spans: &[SpanDetail]) -> String {
    let report = Report::of(turn, spans);
    let mut text = format!("# {}\n\n", inline(&report.title));
    text.extend(report.facts.iter().map(|(label, value)| format!("- {}: {}\n", inline(label), inline(value))));
    text.push('\n');
    text.extend(report.exchange.iter().map(section));
    text.push_str("## Steps\n\n");
    for step in &report.steps {
        text.push_str(&format!(
            "### {}{}\n\n{}\n\n",
            "› ".repeat(step.depth),
            inline(&step.heading),
            inline(&step.figures)
        ));
        text.extend(step.sections.iter().map(section));
        if !step.images.is_empty() {
            text.push_str("Its images are in the HTML export.\n\n");
        }
    }
    text
}
