//! The Connect page: a snippet for each framework, file import, and whether spans are arriving.

mod import;

use std::time::Duration;

use import::ImportBox;
pub use import::Uploads;
use leptos::{ev, prelude::*};
use trace::{Arrival, format};

use super::{
    clock,
    query::{Query, href},
    shared::{every, is_visible},
    widgets::{CopyButton, StatusMark, set_title},
};
use crate::calls;

/// The address that the snippets are written, and tested, with.
const WRITTEN_ADDRESS: &str = "http://127.0.0.1:4318";

const SNIPPETS: [(&str, &str, &str); 21] = [
    (
        "Any program",
        "No change to its code: watch its model and tool calls live, and pause, edit or reject a call.",
        include_str!("snippets/run.sh"),
    ),
    (
        "Program in Chat",
        "Add this to agent-steps.toml, to talk to your program in Chat, fork its real code and save tests.",
        include_str!("snippets/command.toml"),
    ),
    (
        "OpenTelemetry",
        "Any OpenTelemetry SDK can send here. Its spans appear as they end.",
        include_str!("snippets/opentelemetry.sh"),
    ),
    ("Pydantic AI", "Steps appear while they run.", include_str!("snippets/pydantic_ai.py")),
    ("OpenAI Agents", "Steps appear while they run.", include_str!("snippets/openai_agents.py")),
    ("LangGraph", "Steps appear while they run.", include_str!("snippets/langgraph.py")),
    ("Agno", "Wrap the event stream of an agent, a team or a workflow.", include_str!("snippets/agno.py")),
    (
        "Agno AgentOS",
        "Add this to agent-steps.toml, and talk to the agent in Chat.",
        include_str!("snippets/agno.toml"),
    ),
    ("AG-UI", "Add this to agent-steps.toml, and talk to the agent in Chat.", include_str!("snippets/ag_ui.toml")),
    ("Vercel AI SDK", "Steps appear as they end.", include_str!("snippets/vercel_ai.mjs")),
    ("Google ADK", "Steps appear as they end.", include_str!("snippets/google_adk.py")),
    ("Strands", "Steps appear as they end.", include_str!("snippets/strands_agents.py")),
    ("CrewAI", "Steps appear as they end.", include_str!("snippets/crewai.py")),
    ("smolagents", "Steps appear as they end.", include_str!("snippets/smolagents.py")),
    (
        "Claude Code",
        "Also for the Claude Agent SDK. Steps appear as they end.",
        include_str!("snippets/claude_code.sh"),
    ),
    ("Langfuse", "Keep your code, and change the address.", include_str!("snippets/langfuse.sh")),
    ("LangSmith", "Keep your code, and change the address.", include_str!("snippets/langsmith.sh")),
    ("MLflow", "Keep your code, and change the address.", include_str!("snippets/mlflow.sh")),
    ("Laminar", "Keep your code, and change the address.", include_str!("snippets/laminar.py")),
    ("Botpress ADK", "Steps appear as they end.", include_str!("snippets/botpress.sh")),
    ("Plain HTTP", "Send each step as it starts and ends, from any language.", include_str!("snippets/native.sh")),
];

/// Lets a file be dropped on any page. Must be inside the router.
#[component]
pub fn DropAnywhere() -> impl IntoView {
    let (uploads, navigate) = (expect_context::<Uploads>(), leptos_router::hooks::use_navigate());
    Effect::new(move || {
        let navigate = navigate.clone();
        let has_files =
            |event: &web_sys::DragEvent| event.data_transfer().filter(|data| data.types().includes(&"Files".into(), 0));
        window_event_listener(ev::dragover, move |event| {
            has_files(&event).into_iter().for_each(|_| event.prevent_default())
        });
        window_event_listener(ev::drop, move |event| {
            if let Some(data) = has_files(&event) {
                event.prevent_default();
                uploads.add(data.files());
                navigate("/connect", Default::default());
            }
        });
    });
}

#[component]
fn ArrivalRow(it: Arrival) -> impl IntoView {
    let from = it.project.as_ref().map(|project| format!(" from {project}")).unwrap_or_default();
    let title = if it.spans > 0 {
        format!("Received {}{from}", format::count(it.spans as u64, "span"))
    } else if it.turn_id.is_some() {
        format!("Received updates{from}")
    } else {
        "A request was refused".into()
    };
    view! {
        <li>
            <p class="step">
                <StatusMark word=if it.problem.is_some() { "error" } else { "ok" } />
                <span class="name">{title}</span>
                {it.turn_id.as_ref().map(|id| view! { <a href=href("/", &[("turn", id)])>"Open"</a> })}
            </p>
            <p class="muted small">{format!("{} at {} {}", it.route, clock::of_day(it.at), clock::zone(it.at))}</p>
            {it.problem.clone().map(|problem| view! { <p class="problem">{problem}</p> })}
        </li>
    }
}

#[component]
fn Arrivals() -> impl IntoView {
    let resource = LocalResource::new(calls::arrivals);
    every(Duration::from_secs(1), move || {
        if is_visible() {
            resource.refetch();
        }
    });
    // The last list stays while the server cannot be reached.
    let arrivals = Memo::new(move |last: Option<&Vec<Arrival>>| {
        resource.get().and_then(Result::ok).or(last.cloned()).unwrap_or_default()
    });
    let waiting = || view! { <p class="step"><StatusMark word="running" /> "Waiting for the first span. Run your agent, and it shows here."</p> };
    view! {
        <Show when=move || !arrivals.read().is_empty() fallback=waiting>
            <ul class="entries">{move || arrivals.get().into_iter().map(|it| view! { <ArrivalRow it /> }).collect_view()}</ul>
        </Show>
    }
}

#[component]
pub fn ConnectPage() -> impl IntoView {
    set_title("Connect");
    let query = Query::of_page("/connect");
    let chosen = Memo::new(move |_| {
        *SNIPPETS.iter().find(|it| query.get("source").as_deref() == Some(it.0)).unwrap_or(&SNIPPETS[0])
    });
    let code = move || {
        let address = location().origin().unwrap_or_default();
        let port = address.rsplit(':').next().filter(|port| port.parse::<u16>().is_ok()).unwrap_or("4318");
        chosen.get().2.replace("--port-otlp 4318", &format!("--port-otlp {port}")).replace(WRITTEN_ADDRESS, &address)
    };
    let tab = move |(name, ..): (&'static str, &str, &str)| {
        view! { <button type="button" aria-pressed=move || (chosen.get().0 == name).to_string() on:click=move |_| query.set(&[("source", name)])>{name}</button> }
    };
    view! {
        <main class="connect-page scroll">
            <div class="page">
                <section class="sheet" aria-label="Snippets">
                    <h2>"Connect your agent"</h2>
                    <div class="tabs" role="group" aria-label="Source">{SNIPPETS.map(tab).into_iter().collect_view()}</div>
                    <div class="section-head"><p>{move || chosen.get().1}</p><CopyButton what="the snippet" text=Signal::derive(code) /></div>
                    <pre class="box snippet" tabindex="0">{code}</pre>
                    <p class="muted small">"If this server has a token, "<code>"agent-steps run"</code>" and the packages read it from "<code>"AGENT_STEPS_TOKEN"</code>". An exporter sends it as "<code>"Authorization: Bearer TOKEN"</code>"."</p>
                </section>
                <div class="side">
                    <section class="sheet" aria-label="Arrivals">
                        <div class="section-head"><h2>"Arrivals"</h2><a class="onward" href="/?follow=newest">"Watch the newest"</a></div>
                        <div aria-live="polite"><Arrivals /></div>
                    </section>
                    <section class="sheet" aria-label="Import"><h2>"Import"</h2><ImportBox /></section>
                </div>
            </div>
        </main>
    }
}
