//! The Evals page: stored test runs, case by case, against a baseline.

mod board;
mod grid;

use std::time::Duration;

use board::{Board, Loader, PACE};
use grid::{Grid, pass_rate, spend};
use leptos::prelude::*;
use trace::{evals::Run, format, links};

use super::{
    api, clock,
    query::{Query, href},
    shared::{is_visible, use_shared},
    tasks::Tasks,
    widgets::{Menu, Notice, Problem, Section, Select, Table, dispatch_once, error_of, on_success, set_title},
};

/// A load that is slow is repeated so much less often than it takes.
const REST_AFTER_LOAD: f64 = 4.0;

#[component]
pub fn EvalsPage() -> impl IntoView {
    set_title("Evals");
    let query = Query::of_page("/evals");
    let (run, baseline) = (query.memo("run"), query.memo("baseline"));
    let latest = RwSignal::new(None::<Board>);
    let failure = RwSignal::new(None::<String>);
    let tasks = Tasks::new();
    Effect::new(move || {
        let (run, baseline) = (run.get(), baseline.get());
        tasks.replace(async move {
            let mut loader = Loader::default();
            loop {
                let started = clock::monotonic_ms();
                if is_visible() || latest.read_untracked().is_none() {
                    let loaded = loader.load(run.as_deref(), baseline.as_deref()).await;
                    failure.set(loaded.as_ref().err().map(ToString::to_string));
                    loaded.into_iter().for_each(|board| latest.set(Some(board)));
                }
                clock::sleep(
                    PACE.max(Duration::from_secs_f64(REST_AFTER_LOAD * (clock::monotonic_ms() - started) / 1e3)),
                )
                .await;
            }
        });
    });
    let board = Memo::new(move |_| latest.get().unwrap_or_default());
    let is_loaded = Memo::new(move |_| latest.read().is_some());
    let note = Memo::new(move |_| board.read().columns.first()?.note.clone());
    let nothing = move || {
        match is_loaded.get() {
        false => failure.read().is_none().then(|| view! { <Notice title="Loading the runs…" /> }).into_any(),
        true => view! {
            <Notice title="No runs yet">
                "Save some " <a href="/traces">"turns"</a> " as tests, and run " <code>"agent-steps test --label NAME FOLDER"</code>
                ". Or " <a href="/traces?trying=true">"try a prompt"</a> " on turns that you have."
            </Notice>
        }
        .into_any(),
    }
    };
    view! {
        <main class="evals-page">
            <Show when=move || !board.read().columns.is_empty()><Bar query board /></Show>
            <Show when=move || failure.read().is_some()>
                <p class="banner error" role="alert">{failure} " " <a href="/evals">"Go to the newest run"</a></p>
            </Show>
            <div class="scroll">
                <div class="page">
                    <Show when=move || !board.read().columns.is_empty() fallback=move || nothing>
                        <Grid board />
                        {move || note.get().map(|text| view! { <div class="sheet"><Section title="The prompt that was tried" text /></div> })}
                        <AllRuns board />
                    </Show>
                </div>
            </div>
        </main>
    }
}

#[component]
fn Bar(query: Query, board: Memo<Board>) -> impl IntoView {
    let now = use_shared().now;
    let option = move |run: &Run| {
        (
            run.id.clone(),
            format!(
                "{} · {}",
                run.label.as_deref().unwrap_or_default(),
                clock::brief(run.started_at, now.get_untracked())
            ),
        )
    };
    let chosen = Memo::new(move |_| board.read().columns.first().map(|run| run.id.clone()).unwrap_or_default());
    let runs = Memo::new(move |_| board.read().runs.iter().map(option).collect::<Vec<_>>());
    let baseline = Memo::new(move |_| board.read().baseline.as_ref().map(|run| run.id.clone()).unwrap_or_default());
    let baselines = Memo::new(move |_| {
        let board = board.read();
        let finished = board.runs.iter().filter(|run| run.finished && run.id != chosen.get()).map(option);
        board
            .baseline
            .is_none()
            .then(|| (String::new(), "Choose a baseline".into()))
            .into_iter()
            .chain(finished)
            .collect::<Vec<_>>()
    });
    let is_deleting = RwSignal::new(false);
    let delete = Action::new_local(|id: &String| {
        let path = format!("/api/v1/evals/{}", links::encode(id));
        async move { api::delete(&path).await }
    });
    on_success(delete, move |()| {
        is_deleting.set(false);
        query.go("/evals".into());
    });
    // The newest run may change while the question is on the screen.
    let doomed = Memo::new(move |_| if is_deleting.get() { chosen.get_untracked() } else { String::new() });
    let doomed_name = move || runs.read().iter().find(|(id, _)| *id == doomed.get()).map(|(_, name)| name.clone());
    view! {
        <div class="bar">
            <h2 class="unseen">"Evals"</h2>
            <Select name="Run" options=runs value=chosen choose=Callback::new(move |id: String| query.push(&[("run", &id), ("baseline", "")])) />
            <span class="muted">"against"</span>
            <Select name="Baseline" options=baselines value=baseline choose=Callback::new(move |id: String| query.push(&[("run", &chosen.get_untracked()), ("baseline", &id)])) />
            <span class="spacer"></span>
            <Menu label="Delete run" is_open=is_deleting>
                <div class="form">
                    <p>"Delete " <strong>{doomed_name}</strong> " and its turns? This cannot be undone."</p>
                    <button type="button" class="danger" on:click=move |_| dispatch_once(delete, doomed.get_untracked())>"Delete for good"</button>
                    <Problem error=error_of(delete) />
                </div>
            </Menu>
        </div>
    }
}

#[component]
fn AllRuns(board: Memo<Board>) -> impl IntoView {
    let now = use_shared().now;
    let runs = Memo::new(move |_| board.read().runs.clone());
    let row = move |run: Run| {
        view! {
            <tr>
                <td><a class="name" href=href("/evals", &[("run", &run.id)])>{run.label.clone()}</a> {(!run.finished).then(|| view! { " " <span class="pill">"unfinished"</span> })}</td>
                <td>{clock::brief(run.started_at, now.get_untracked())}</td>
                <td>{pass_rate(&run)}</td>
                <td>{spend(&run)}</td>
                <td>{format::known([format::duration(run.latency_ms)], "")}</td>
            </tr>
        }
    };
    view! {
        <Table caption="All runs" columns=&["Label", "Started", "Pass rate", "Cost", "Latency, p50"]>
            <For each=move || runs.get() key=|run| (run.id.clone(), run.runs) children=row />
        </Table>
    }
}
