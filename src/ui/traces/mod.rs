//! The Traces page: find a turn, read it, and compare it with another.

mod audit;
mod compare;
mod list;
mod reloading;
mod rows;
mod stats;
mod turn_view;
mod waterfall;

use leptos::prelude::*;
use trace::{Event, links};

use super::{
    api::{self, Attempt},
    detail::detail_panel,
    filters::{self, choice, filter_bar, flag},
    live_turn::LiveTurn,
    query::{Query, href},
    shared::use_shared,
    steps::{Panel, Selection},
    stream::{News, follow},
    widgets::{button, dynamic, link, menu, set_title, when},
};

/// `filter` is a query string.
fn export_links(filter: &str) -> AnyView {
    let item = |(format, label): (&str, &'static str)| {
        view! { <a class="entry" href=format!("/api/v1/export?format={format}&{filter}") download="" rel="external">{label}</a> }
    };
    [
        ("jsonl", "JSONL: everything, to import again"),
        ("csv", "CSV: one row for each turn"),
        ("otlp", "OTLP: for other tracing tools"),
    ]
    .map(item)
    .into_iter()
    .collect_view()
    .into_any()
}

fn conversation_bar(query: Query, id: String) -> AnyView {
    let (path, attempt, in_chat) =
        (StoredValue::new(links::conversation(&id)), Attempt::new(), href("/", &[("conversation", &id)]));
    let delete = move || {
        attempt.run(async move {
            api::delete(&path.get_value()).await?;
            query.go("/traces".into());
            Ok(())
        });
    };
    let confirm = move |_| {
        view! { <div class="form"><p>"Delete every turn of this conversation? This cannot be undone."</p>{button("danger", "Delete for good", delete)}{attempt.problem()}</div> }.into_any()
    };
    let shows_stats = move || query.with(&[("view", "conversation"), ("turn", ""), ("span", ""), ("compare", "")]);
    view! { <div class="conversation-bar">{link("button", in_chat, "Open in Chat")}<a class="button" href=shows_stats>"Conversation stats"</a>{menu("Delete conversation", confirm)}</div> }.into_any()
}

#[component]
pub fn TracesPage() -> impl IntoView {
    set_title("Traces");
    let (query, now) = (Query::of_page("/traces"), use_shared().now);
    let (pairs, turn_id, conversation_id, other_id) =
        (filters::chosen(query), query.memo("turn"), query.memo("conversation"), query.memo("compare"));
    let selection = Memo::new(move |_| Some(Selection { turn_id: turn_id.get()?.into(), span_id: query.get("span")? }));
    let select =
        move |selection: Option<Selection>| query.set(&[("span", &selection.map(|it| it.span_id).unwrap_or_default())]);
    Panel::provide(selection, Callback::new(select));

    // The turn that the stream follows. Set anew whenever events may have been missed.
    let (rows, followed) = (rows::Rows::start(pairs), RwSignal::new(None));
    let open = Memo::new(move |_| turn_id.get().map(|id| LiveTurn::new(&id)));
    let stream =
        Memo::new(move |_| turn_id.get().map_or("kinds=".into(), |id| format!("spans_of={}", links::encode(&id))));
    follow(stream, move |news| {
        let (events, open) = (if let News::Events(events) = news { events } else { Vec::new() }, open.get_untracked());
        if events.is_empty() {
            rows.refresh_soon();
            followed.set(turn_id.get_untracked());
        }
        for event in events {
            match &event {
                Event::Turn(turn) => rows.update(turn),
                Event::Reset => {
                    rows.resync();
                    followed.set(turn_id.get_untracked());
                }
                _ => {}
            }
            let is_another_turn = |open: &&LiveTurn| matches!(&event, Event::Turn(turn) if turn.id != *open.id);
            open.as_ref().filter(|open| !is_another_turn(open)).inspect(|open| open.apply(event.clone()));
        }
    });

    let export = move |_| export_links(&filters::to_filter(&pairs.get(), now.get()).unwrap_or_default().to_query());
    let sort =
        choice(query, "Sort", "sort", [("", "Newest first"), ("duration", "Slowest first"), ("cost", "Dearest first")]);
    let extras = (sort, flag(query, "Group by conversation", "group"), menu("Export", export)).into_any();
    let shows_conversation =
        Memo::new(move |_| turn_id.read().is_none() && query.get("view").as_deref() == Some("conversation"));
    let main = move || match (open.get(), other_id.get().filter(|id| id != list::PICKING)) {
        (Some(turn), Some(other)) => Some(untrack(|| compare::comparison(query, &turn.id, &other))),
        (Some(turn), None) => Some(untrack(|| turn_view::turn_view(query, turn, followed))),
        (None, _) => conversation_id
            .get()
            .filter(|_| shows_conversation.get())
            .map(|id| untrack(|| stats::of_conversation(query, &id))),
    };
    let is_picking = move || other_id.read().as_deref() == Some(list::PICKING);
    let picking = move || {
        view! { <p class="banner" role="status">"Choose the turn to compare with. "{button("text", "Cancel", move || query.set(&[("compare", "")]))}</p> }.into_any()
    };
    view! {
        <main class="traces-page" class:reading=move || turn_id.read().is_some() || shows_conversation.get() class:picking=is_picking>
            {filter_bar(query, extras)}
            {dynamic(move || conversation_id.get().map(|id| conversation_bar(query, id)))}
            {when(is_picking, picking)}
            <div class="columns">
                {list::list(query, rows, pairs)}
                {dynamic(main)}
                {detail_panel(move |_| open.get())}
            </div>
        </main>
    }
    .into_any()
}
