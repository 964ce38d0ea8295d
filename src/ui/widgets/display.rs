//! Text, lists, tables and pictures that only show something.

use leptos::prelude::*;
use trace::{Span, links};

pub fn link(class: &'static str, href: String, label: impl Into<String>) -> AnyView {
    view! { <a class=class href=href>{label.into()}</a> }.into_any()
}

pub fn span(class: &'static str, text: impl Into<String>) -> AnyView {
    view! { <span class=class>{text.into()}</span> }.into_any()
}

/// A definition list that leaves out what is not known.
pub fn facts(rows: Vec<(&'static str, Option<AnyView>)>) -> AnyView {
    let row =
        |(name, value): (&'static str, Option<AnyView>)| value.map(|value| view! { <dt>{name}</dt><dd>{value}</dd> });
    view! { <dl class="facts">{rows.into_iter().filter_map(row).collect_view()}</dl> }.into_any()
}

pub fn table(caption: &'static str, columns: &[&'static str], rows: Vec<Vec<AnyView>>) -> AnyView {
    let row = |cells: Vec<AnyView>| view! { <tr>{cells.into_iter().map(|cell| view! { <td>{cell}</td> }).collect_view()}</tr> };
    view! {
        <div class="table" tabindex="0" role="group" aria-label=caption>
            <table>
                <caption>{caption}</caption>
                <thead><tr>{columns.iter().map(|&column| view! { <th scope="col">{column}</th> }).collect_view()}</tr></thead>
                <tbody>{rows.into_iter().map(row).collect_view()}</tbody>
            </table>
        </div>
    }
    .into_any()
}

/// An empty, loading or error state: what is so, and what to do next.
pub fn notice(title: impl Into<String>, advice: impl IntoAny) -> AnyView {
    view! { <div class="notice" role="status"><p class="title">{title.into()}</p><p>{advice.into_any()}</p></div> }
        .into_any()
}

pub fn images(span: &Span) -> AnyView {
    let image = |index| {
        let source = format!("{}/images/{index}", links::span(&span.turn_id, &span.id));
        view! { <img class="picture" src=source alt=format!("Image from {}", span.name) loading="lazy" /> }
    };
    (0..span.image_count.min(12)).map(image).collect_view().into_any()
}
