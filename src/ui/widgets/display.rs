//! Lists, tables and pictures that only show something.

use std::sync::Arc;

use leptos::prelude::*;
use trace::{Span, links};

const MOST_IMAGES: usize = 12;

/// One row of a `dl.facts`. What is not known is left out.
#[component]
pub fn Fact<View: IntoView + 'static>(name: &'static str, value: Option<View>) -> impl IntoView {
    value.map(|value| view! { <dt>{name}</dt><dd>{value}</dd> })
}

/// `children` are its rows.
#[component]
pub fn Table(caption: &'static str, columns: &'static [&'static str], children: Children) -> impl IntoView {
    view! {
        <div class="table" tabindex="0" role="group" aria-label=caption>
            <table>
                <caption>{caption}</caption>
                <thead>
                    <tr>{columns.iter().map(|&column| view! { <th scope="col">{column}</th> }).collect_view()}</tr>
                </thead>
                <tbody>{children()}</tbody>
            </table>
        </div>
    }
}

/// An empty, loading or error state: what is so, and what to do next.
#[component]
pub fn Notice(#[prop(into)] title: Signal<String>, #[prop(optional)] children: Option<Children>) -> impl IntoView {
    view! {
        <div class="notice" role="status">
            <p class="title">{title}</p>
            <p>{children.map(|advice| advice())}</p>
        </div>
    }
}

#[component]
pub fn NoTurnsYet() -> impl IntoView {
    view! {
        <Notice title="No turns yet">
            <a href="/">"Chat with an agent"</a> " or " <a href="/connect">"connect your own"</a> "."
        </Notice>
    }
}

#[component]
pub fn Images(span: Arc<Span>) -> impl IntoView {
    let image = |index| {
        let source = format!("{}/images/{index}", links::span(&span.turn_id, &span.id));
        view! { <img class="picture" src=source alt=format!("Image from {}", span.name) loading="lazy" /> }
    };
    (0..span.image_count.min(MOST_IMAGES)).map(image).collect_view()
}
