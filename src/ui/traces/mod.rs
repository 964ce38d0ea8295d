//! The Traces page: find a turn, read it, and compare it with another.

mod audit;
mod compare;
mod export;
mod finder;
mod list;
mod prompt;
mod review;
mod row;
mod rows;
mod toolbar;
mod trying;
mod turn_view;
mod waterfall;

use compare::Compare;
use export::ExportLinks;
use leptos::prelude::*;
use list::TurnList;
use prompt::PromptView;
use review::ReviewBar;
use row::PICKING;
use trace::{Event, links};
use trying::TryingForm;
use turn_view::TurnView;

use super::{
    api,
    detail::DetailPanel,
    filters::{self, FilterBar},
    live_turn::LiveTurn,
    query::{Query, href},
    scan::ScanStatus,
    steps::{ConversationStats, Panel},
    stream::{News, follow},
    widgets::{Choice, Menu, Problem, Switch, dispatch_once, error_of, on_success, options, set_title},
};

const SORTS: [(&str, &str); 3] = [("", "Newest first"), ("duration", "Slowest first"), ("cost", "Dearest first")];

/// What stands beside the list, by the ids that it is about.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Main {
    Turn(String),
    Comparison(String, String),
    Conversation(String),
    Prompt(String),
    Trying,
}

#[component]
fn ConversationBar(query: Query, id: String) -> impl IntoView {
    let path = links::conversation(&id);
    let delete = Action::new_local(move |(): &()| {
        let path = path.clone();
        async move { api::delete(&path).await }
    });
    on_success(delete, move |()| query.go("/traces".into()));
    let to_stats = move || query.with(&[("view", "conversation"), ("turn", ""), ("span", ""), ("compare", "")]);
    view! {
        <div class="conversation-bar">
            <a class="button" href=href("/", &[("conversation", &id)])>"Open in Chat"</a>
            <a class="button" href=to_stats>"Conversation stats"</a>
            <Menu label="Delete conversation">
                <div class="form">
                    <p>"Delete every turn of this conversation, and its forks? This cannot be undone."</p>
                    <button type="button" class="danger" on:click=move |_| dispatch_once(delete, ())>"Delete for good"</button>
                    <Problem error=error_of(delete) />
                </div>
            </Menu>
        </div>
    }
}

#[component]
pub fn TracesPage() -> impl IntoView {
    set_title("Traces");
    let query = Query::of_page("/traces");
    let [turn_id, conversation_id, other_id, review] =
        ["turn", "conversation", "compare", "review"].map(|key| query.memo(key));
    let chosen = filters::chosen(query);
    let pairs = Memo::new(move |_| {
        chosen.get().into_iter().chain(review.get().map(|name| ("lacks".into(), format!("score.{name}")))).collect()
    });
    Panel::provide(query, 0.into(), false.into());
    let rows = rows::Rows::start(pairs, Signal::derive(move || review.read().is_some()));
    let followed = RwSignal::new(None);
    let open = Memo::new(move |_| turn_id.get().map(|id| LiveTurn::new(&id)));
    let stream =
        Memo::new(move |_| turn_id.get().map_or("kinds=".into(), |id| format!("spans_of={}", links::encode(&id))));
    follow(stream, move |news| {
        let News::Events(events) = news else {
            rows.refresh_soon();
            return followed.set(turn_id.get_untracked());
        };
        for event in events {
            match &event {
                Event::Turn(turn) => rows.update(turn),
                Event::Reset => {
                    rows.resync();
                    followed.set(turn_id.get_untracked());
                }
                _ => {}
            }
            let is_another_turn = |open: &LiveTurn| matches!(&event, Event::Turn(turn) if turn.id != *open.id);
            if let Some(open) = open.get_untracked().filter(|open| !is_another_turn(open)) {
                open.apply(event);
            }
        }
    });

    let main = Memo::new(move |_| match (turn_id.get(), other_id.get().filter(|id| id != PICKING)) {
        (Some(turn), Some(other)) => Some(Main::Comparison(turn, other)),
        (Some(turn), None) => Some(Main::Turn(turn)),
        _ if query.get("trying").is_some() => Some(Main::Trying),
        _ if query.get("view").as_deref() == Some("conversation") => conversation_id.get().map(Main::Conversation),
        _ => query.get("version").map(Main::Prompt),
    });
    let show_main = move |main: Main| match main {
        Main::Turn(_) => open.get_untracked().map(|live| view! { <TurnView query live followed /> }).into_any(),
        Main::Comparison(first, second) => view! { <Compare query first second /> }.into_any(),
        Main::Prompt(version) => view! { <PromptView query version /> }.into_any(),
        Main::Trying => view! { <TryingForm query rows /> }.into_any(),
        Main::Conversation(id) => view! { <ConversationStats query id /> }.into_any(),
    };
    let exports = move || match pairs.with(|_| rows.strict_filter()) {
        Ok(filter) => view! { <ExportLinks filter=filter.to_query() /> }.into_any(),
        Err(error) => {
            view! { <p class="problem" role="alert">{error.to_string()} " Nothing is exported until it is mended."</p> }
                .into_any()
        }
    };
    let is_picking = move || other_id.read().as_deref() == Some(PICKING);
    view! {
        <main class="traces-page" class:reading=move || main.read().is_some() class:picking=is_picking>
            <FilterBar query>
                <Choice query name="Sort" key="sort" options=options(&SORTS) />
                <Switch query label="Group by conversation" key="group" />
                <Menu label="Export">
                    {exports}
                </Menu>
            </FilterBar>
            <For each=move || conversation_id.get() key=Clone::clone let:id><ConversationBar query id /></For>
            <For each=move || review.get() key=Clone::clone let:name><ReviewBar query rows name /></For>
            <ScanStatus scan=rows.scan cancel=Callback::new(move |()| rows.cancel()) />
            <Show when=is_picking>
                <p class="banner" role="status">
                    "Choose the turn to compare with. "
                    <button type="button" class="text" on:click=move |_| query.set(&[("compare", "")])>"Cancel"</button>
                </p>
            </Show>
            <div class="columns">
                <TurnList query rows pairs />
                <For each=move || main.get() key=Clone::clone children=show_main />
                <DetailPanel find=Callback::new(move |_| open.get()) />
            </div>
        </main>
    }
}
