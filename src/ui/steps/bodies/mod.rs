//! What each kind of card shows under its heading. To add a kind, write a file with its component and list it here.

mod checklist;
mod documents;
mod labelled;
mod reasoning;
mod state;
mod team_map;
mod text;
mod tool;
mod verbose;
mod work;

use std::sync::Arc;

pub use checklist::Checklist;
use leptos::prelude::*;
use trace::{Kind, Span};

use super::tree::Tree;

#[component]
pub fn Body(tree: Tree, at: usize, kind: Kind, has_children: Memo<bool>) -> impl IntoView {
    let cell = tree.live().cell(at);
    let span = Signal::<Arc<Span>>::from(cell.span.clone());
    let level = tree.panel.debug_level;
    let own = match kind {
        Kind::Knowledge => view! { <documents::Found cell /> }.into_any(),
        Kind::Message => view! { <text::ClampedText cell /> }.into_any(),
        Kind::State => view! { <state::StateChange span /> }.into_any(),
        Kind::Reasoning => view! { <reasoning::Reasoning cell /> }.into_any(),
        Kind::Tool => view! { <tool::ToolResult span /> }.into_any(),
        Kind::Agent | Kind::Plan | Kind::Review if !span.read_untracked().may_be_root() => {
            view! { <work::Work tree at span has_children /> }.into_any()
        }
        _ => ().into_any(),
    };
    let is_call = kind == Kind::Llm || kind.is_tool_call();
    view! {
        {own}
        <Show when=move || is_call && level.get() != 0><verbose::Verbose span level /></Show>
    }
}
