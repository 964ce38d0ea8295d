//! The Chat page: a conversation beside its steps.

mod again;
mod attachments;
mod breakpoints;
mod composer;
mod conversation;
mod exchange;
mod header;
mod inspector;
mod sender;
mod state;
mod total;
mod transcript;
mod user;

use composer::Composer;
use header::Header;
use leptos::prelude::*;
use sender::Sender;
use state::Chat;
use total::ConversationTotal;
use trace::Origin;
use transcript::Transcript;

use super::{
    detail::DetailPanel,
    query::href,
    settings::use_settings,
    shared::use_shared,
    steps::{FoldButtons, Panel, ShowChoice, Tree, TurnCard, move_by_keys},
    widgets::{FollowBottom, Notice, Switch, set_title},
};

#[component]
pub fn ChatPage() -> impl IntoView {
    set_title("Chat");
    let chat = Chat::start();
    let conversation = chat.conversation;
    Sender::provide(chat);
    let (query, debug_level, shared) = (chat.query, use_settings().debug_level, use_shared());
    let debug_level = Signal::derive(move || debug_level.get().parse().unwrap_or(0));
    let forgets_turn = Signal::derive(move || query.get("conversation").is_some() || chat.follows_newest.get());
    let panel = Panel::provide(query, debug_level, forgets_turn);
    let hides_chat = RwSignal::new(false);
    // So that the title counts a call as soon as it shows here.
    let waiting_here = Memo::new(move |_| chat.last_turn.get().map_or(0, |turn| turn.waiting_calls.len()));
    Effect::watch(move || waiting_here.get(), move |_, _, _| shared.check(), false);
    Effect::new(move || {
        let is_last = |id: &_| conversation.turns.read_untracked().last().is_some_and(|last| last.id == *id);
        if let Some(id) = conversation.found.get().filter(|id| !is_last(id)) {
            chat.set_following(false);
            // Once the cards of the turns before it are there.
            request_animation_frame(move || drop(panel.marked_turn.try_set(Some(id))));
        } else if conversation.found.read().is_some() && panel.selection.read_untracked().is_some() {
            chat.steps_follow.set(false);
        }
    });
    view! {
        <main class="chat-page" class:steps-only=hides_chat>
            <section class="chat" aria-label="Chat">
                <Header chat />
                <FollowBottom label="Transcript" is_following=chat.transcript_follows><Transcript chat /></FollowBottom>
                <Composer chat />
            </section>
            <Steps chat hides_chat />
            <DetailPanel find=Callback::new(move |id: String| conversation.find(&id)) />
        </main>
    }
}

#[component]
fn Steps(chat: Chat, hides_chat: RwSignal<bool>) -> impl IntoView {
    let conversation = chat.conversation;
    let shared = use_shared();
    let is_loading = move || conversation.scope.read().is_some() && conversation.loaded.read().is_none();
    let traces =
        move || conversation.scope.read().as_ref().map_or("/traces".into(), |scope| href("/traces", &[scope.pair()]));
    let has_plumbing = move || conversation.turns.read().iter().any(|live| live.turn.read().origin != Origin::BuiltIn);
    let turn_ids = Signal::derive(move || conversation.turns.read().iter().map(|live| live.id.clone()).collect());
    view! {
        <section class="steps" aria-label="Agent Steps" data-keys="" on:keydown=move_by_keys>
            <div class="bar">
                <h2>"Agent Steps"</h2>
                <button type="button" class="when-stacked" on:click=move |_| hides_chat.update(|hides| *hides = !*hides)>
                    {move || if hides_chat.get() { "Show the chat" } else { "Hide the chat" }}
                </button>
                <Show when=has_plumbing><Switch query=chat.query label="Raw spans" key="raw" /></Show>
                <ShowChoice query=chat.query />
                <FoldButtons turn_ids />
                <a class="onward" href=traces>"Open conversation traces"</a>
            </div>
            <FollowBottom label="Steps" is_following=chat.steps_follow>
                <Show when=move || conversation.earlier.read().is_some()>
                    <button type="button" class="wide" on:click=move |_| conversation.load_earlier()>"Load earlier turns"</button>
                </Show>
                <For each=move || conversation.turns.get() key=|live| live.id.clone() let:live>
                    <TurnCard tree=Tree::of(live) offers_stats=true />
                </For>
                <Show when=move || conversation.turns.read().is_empty() && !is_loading()>
                    <Notice title="No steps yet">
                        {move || match shared.chat_refusal() {
                            Some(_) => "Open a conversation from History or Traces, and its steps appear here.",
                            None => "Send a message, and each model call, tool call and change of state appears here as it happens.",
                        }}
                    </Notice>
                </Show>
            </FollowBottom>
            <ConversationTotal chat />
        </section>
    }
}
