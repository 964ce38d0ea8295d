//! What each kind of card shows under its heading. To add a kind, write a file with its component and list it here.

mod checklist;
mod documents;
mod labelled;
mod reasoning;
mod state;
mod text;
mod tool;
mod work;

use std::sync::Arc;

pub use checklist::Checklist;
use leptos::prelude::*;
use trace::{Kind, Span, Turn};

use crate::ui::live_turn::Cell;

#[component]
pub fn Body(kind: Kind, cell: Cell, turn: Signal<Arc<Turn>>, has_children: Memo<bool>) -> impl IntoView {
    let span = Signal::<Arc<Span>>::from(cell.span.clone());
    match kind {
        Kind::Knowledge => view! { <documents::Found cell /> }.into_any(),
        Kind::Message => view! { <text::ClampedText cell /> }.into_any(),
        Kind::State => view! { <state::StateChange span /> }.into_any(),
        Kind::Reasoning => view! { <reasoning::Reasoning cell /> }.into_any(),
        Kind::Tool => view! { <tool::ToolResult span /> }.into_any(),
        Kind::Agent | Kind::Plan | Kind::Review if !span.read_untracked().may_be_root() => {
            view! { <work::Work span turn has_children /> }.into_any()
        }
        _ => ().into_any(),
    }
}
