//! The links that download turns.

use leptos::prelude::*;

const FORMATS: [(&str, &str); 5] = [
    ("jsonl", "JSONL: everything, to import again"),
    ("csv", "CSV: one row for each turn"),
    ("otlp", "OTLP: for other tracing tools"),
    ("html", "HTML: one page, to send to a colleague"),
    ("markdown", "Markdown: for a ticket or a chat"),
];

/// `filter` is a query string.
#[component]
pub fn ExportLinks(filter: String) -> impl IntoView {
    let link = |(format, label): (&str, &'static str)| {
        view! { <a class="entry" href=format!("/api/v1/export?format={format}&{filter}") download="" rel="external">{label}</a> }
    };
    FORMATS.map(link).into_iter().collect_view()
}
