//! The Traces page: find a turn, read it, and compare it with another.

mod audit;
mod compare;
mod export;
mod finder;
mod list;
mod revision;
mod rows;
mod stats;
mod turn_view;
mod waterfall;

use compare::Compare;
use export::ExportLinks;
use leptos::prelude::*;
use list::{PICKING, TurnList};
use stats::ConversationStats;
use trace::{Event, links};
use turn_view::TurnView;

use super::{
    api,
    detail::DetailPanel,
    filters::{self, Choice, FilterBar, Flag},
    live_turn::LiveTurn,
    query::{Query, href},
    shared::use_shared,
    steps::{Panel, Selection},
    stream::{News, follow},
    widgets::{Menu, Problem, dispatch_once, error_of, on_success, set_title},
};

const SORTS: [(&str, &str); 3] = [("", "Newest first"), ("duration", "Slowest first"), ("cost", "Dearest first")];

/// What stands beside the list, by the ids that it is about.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Main {
    Turn(String),
    Comparison(String, String),
    Conversation(String),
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
    let now = use_shared().now;
    let pairs = filters::chosen(query);
    let [turn_id, conversation_id, other_id] = ["turn", "conversation", "compare"].map(|key| query.memo(key));
    let selection = Memo::new(move |_| Some(Selection { turn_id: turn_id.get()?.into(), span_id: query.get("span")? }));
    let select =
        move |selection: Option<Selection>| query.set(&[("span", &selection.map(|it| it.span_id).unwrap_or_default())]);
    Panel::provide(selection, Callback::new(select));

    let rows = rows::Rows::start(pairs);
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
        (None, _) => conversation_id
            .get()
            .filter(|_| query.get("view").as_deref() == Some("conversation"))
            .map(Main::Conversation),
    });
    let show_main = move |main: Main| match main {
        Main::Turn(_) => open.get_untracked().map(|live| view! { <TurnView query live followed /> }).into_any(),
        Main::Comparison(first, second) => view! { <Compare query first second /> }.into_any(),
        Main::Conversation(id) => view! { <ConversationStats query id /> }.into_any(),
    };
    let is_picking = move || other_id.read().as_deref() == Some(PICKING);
    view! {
        <main class="traces-page" class:reading=move || main.read().is_some() class:picking=is_picking>
            <FilterBar query>
                <Choice query name="Sort" key="sort" options=SORTS.to_vec() />
                <Flag query label="Group by conversation" key="group" />
                <Menu label="Export">
                    {move || filters::to_filter(&pairs.get(), now.get_untracked()).ok().map(|filter| view! { <ExportLinks filter=filter.to_query() /> })}
                </Menu>
            </FilterBar>
            <For each=move || conversation_id.get() key=Clone::clone let:id><ConversationBar query id /></For>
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
