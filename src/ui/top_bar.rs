//! The bar above every page: the pages, the calls that wait, and the state of the connection.

use leptos::prelude::*;
use leptos_router::{components::A, hooks::use_location};
use trace::{commands::WaitingCall, format};

use super::{clock, filters, query::href, shared::use_shared, widgets::Menu};

#[component]
pub fn TopBar() -> impl IntoView {
    let shared = use_shared();
    let key = move || {
        let caller = shared.caller.get()?;
        let text = format!("{} · {}", caller.key_name?, caller.project.as_deref().unwrap_or("all projects"));
        Some(
            view! { <span class="signed-in muted small" title=format!("Signed in with a {} key", caller.role.as_str())>{text}</span> },
        )
    };
    view! {
        <header class="top">
            <h1>"agent-steps"</h1>
            <Pages />
            <span class="spacer"></span>
            <Waiting />
            {key}
            <Show when=move || shared.roster.read().is_shared>
                <form method="post" action="/signout"><button class="text">"Sign out"</button></form>
            </Show>
            <p class="link" role="status" data-link=move || shared.link.get().label()>
                <span>{move || shared.link.get().label()}</span>
            </p>
        </header>
    }
}

#[component]
fn Pages() -> impl IntoView {
    let location = use_location();
    let shared = use_shared();
    // Whoever runs a server for themselves alone has no use for keys, and would be locked out by the first.
    let manages_keys =
        move || shared.roster.read().is_shared && shared.caller.read().as_ref().is_some_and(|it| it.is_admin());
    let search = move || location.search.get().trim_start_matches('?').to_owned();
    let last_chat = Memo::new(move |last: Option<&String>| match location.pathname.get().as_str() {
        "/" => format!("/?{}", search()).trim_end_matches('?').to_owned(),
        _ => last.cloned().unwrap_or_else(|| "/".into()),
    });
    let with_filters_of = move |other: &str, path: &str| {
        let mut pairs = filters::among(serde_urlencoded::from_str(&search()).unwrap_or_default());
        pairs.retain(|(key, _)| key != "sort" && location.pathname.get() == other);
        href(path, &pairs)
    };
    view! {
        <nav aria-label="Pages">
            <A href=move || last_chat.get() exact=true>"Chat"</A>
            <A href=move || with_filters_of("/insights", "/traces")>"Traces"</A>
            <A href=move || with_filters_of("/traces", "/insights")>"Insights"</A>
            <A href="/evals">"Evals"</A>
            <A href="/connect">"Connect"</A>
            <Show when=manages_keys><A href="/keys">"Keys"</A></Show>
        </nav>
    }
}

/// Leads straight to the turn where there is only one.
#[component]
fn Waiting() -> impl IntoView {
    let shared = use_shared();
    let to_turn = |call: &WaitingCall| href("/", &[("turn", &call.turn_id)]);
    let label = Signal::derive(move || format!("{} waiting", format::number(Some(shared.waiting.read().len() as u64))));
    let only_turn = Memo::new(move |_| {
        let calls = shared.waiting.read();
        calls.first().filter(|first| calls.iter().all(|call| call.turn_id == first.turn_id)).map(to_turn)
    });
    let entry = move |call: &WaitingCall| {
        view! {
            <a class="entry" href=to_turn(call)>
                <span class="name">{call.tool.clone()}</span>
                <span class="muted small">{format!("{} · {}", call.turn_title, clock::brief(call.since, shared.now.get_untracked()))}</span>
            </a>
        }
    };
    let control = move || match only_turn.get() {
        Some(target) => view! { <a class="button" href=target>{label}</a> }.into_any(),
        None => {
            view! { <Menu label>{move || shared.waiting.read().iter().map(entry).collect_view()}</Menu> }.into_any()
        }
    };
    view! {
        <Show when=move || !shared.waiting.read().is_empty()>
            <div class="waiting" title="Calls that wait for a person">{control}</div>
        </Show>
    }
}
