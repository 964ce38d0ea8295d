//! The Chat page: a conversation beside its steps.

mod breakpoints;
mod composer;
mod conversation;
mod exchange;
mod header;
mod sender;
mod state;
mod transcript;

use composer::Composer;
use header::Header;
use leptos::prelude::*;
use sender::Sender;
use state::Chat;
use trace::Origin;
use transcript::Transcript;

use super::{
    detail::DetailPanel,
    query::href,
    steps::{FoldButtons, Panel, Selection, Tree, TurnCard, move_by_keys},
    widgets::{Checkbox, FollowBottom, Notice, set_title},
};

#[component]
pub fn ChatPage() -> impl IntoView {
    set_title("Chat");
    let chat = Chat::start();
    let conversation = chat.conversation;
    Sender::provide(chat);
    let selected = RwSignal::new(None::<Selection>);
    let panel =
        Panel::provide(Memo::new(move |_| selected.get()), Callback::new(move |selection| selected.set(selection)));
    Effect::new(move || {
        let is_last = |id: &_| conversation.turns.read_untracked().last().is_some_and(|last| last.id == *id);
        if let Some(id) = conversation.found.get().filter(|id| !is_last(id)) {
            chat.set_following(false);
            // Once the cards of the turns before it are there.
            request_animation_frame(move || drop(panel.marked_turn.try_set(Some(id))));
        }
    });
    view! {
        <main class="chat-page">
            <section class="chat" aria-label="Chat">
                <Header chat />
                <FollowBottom label="Transcript" is_following=chat.transcript_follows><Transcript chat /></FollowBottom>
                <Composer chat />
            </section>
            <Steps chat panel />
            <DetailPanel find=Callback::new(move |id: String| conversation.find(&id)) />
        </main>
    }
}

#[component]
fn Steps(chat: Chat, panel: Panel) -> impl IntoView {
    let conversation = chat.conversation;
    let is_loading = move || conversation.scope.read().is_some() && conversation.loaded.read().is_none();
    let traces =
        move || conversation.scope.read().as_ref().map_or("/traces".into(), |scope| href("/traces", &[scope.pair()]));
    let has_plumbing = move || conversation.turns.read().iter().any(|live| live.turn.read().origin != Origin::BuiltIn);
    let turn_ids = Signal::derive(move || conversation.turns.read().iter().map(|live| live.id.clone()).collect());
    view! {
        <section class="steps" aria-label="Agent Steps" data-keys="" on:keydown=move_by_keys>
            <div class="bar">
                <h2>"Agent Steps"</h2>
                <Show when=has_plumbing><Checkbox label="Raw spans" is_checked=panel.is_raw /></Show>
                <FoldButtons turn_ids />
                <a class="onward" href=traces>"Open conversation traces"</a>
            </div>
            <FollowBottom label="Steps" is_following=chat.steps_follow>
                <Show when=move || conversation.earlier.read().is_some()>
                    <button type="button" class="wide" on:click=move |_| conversation.load_earlier()>"Load earlier turns"</button>
                </Show>
                <For each=move || conversation.turns.get() key=|live| live.id.clone() let:live>
                    <TurnCard tree=Tree::of(live) />
                </For>
                <Show when=move || conversation.turns.read().is_empty() && !is_loading()>
                    <Notice title="No steps yet">
                        "Send a message, and each model call, tool call and change of state appears here as it happens."
                    </Notice>
                </Show>
            </FollowBottom>
        </section>
    }
}
