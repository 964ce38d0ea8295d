//! The form that runs one prompt over the chosen turns, as a stored run.

use leptos::prelude::*;
use trace::{commands::TryPrompt, evals::RunList, format};

use super::rows::Rows;
use crate::{
    calls::{self, CallError},
    ui::{
        api,
        memory::use_memory,
        query::{Query, href},
        tasks::Tasks,
        widgets::{Field, Problem, Select, dispatch_once, error_of, on_success},
    },
};

fn filled(field: RwSignal<String>) -> Option<String> {
    Some(field.get_untracked()).filter(|text| !text.trim().is_empty())
}

/// Until the reader types, it is the prompt that came from the playground, or else that of the first chosen turn.
fn instructions_field(turn_ids: Memo<Vec<String>>) -> RwSignal<String> {
    let carried = use_memory().prompt.write_untracked().take();
    let field = RwSignal::new(carried.unwrap_or_default());
    let suggested = StoredValue::new(String::new());
    let first = Memo::new(move |_| turn_ids.read().first().cloned());
    let loading = Tasks::new();
    Effect::new(move || {
        let Some(id) = first.get() else { return };
        loading.replace(async move {
            let text = calls::instructions_of(id).await.unwrap_or_default();
            if *field.read_untracked() == *suggested.read_value() {
                suggested.set_value(text.clone());
                field.set(text);
            }
        });
    });
    field
}

#[component]
pub fn TryingForm(query: Query, rows: Rows) -> impl IntoView {
    let turn_ids = Memo::new(move |_| {
        let ticked = rows.ticked.read();
        let listed =
            rows.rows.get().into_iter().filter(|_| rows.is_up_to_date()).map(|row| row.read_untracked().id.clone());
        if ticked.is_empty() { listed.collect() } else { ticked.iter().cloned().collect::<Vec<_>>() }
    });
    let instructions = instructions_field(turn_ids);
    let [label, model, statements, judge_model, baseline] = [(); 5].map(|()| RwSignal::new(String::new()));
    let repeat = RwSignal::new("1".to_owned());
    let runs = LocalResource::new(|| api::get::<RunList>("/api/v1/evals"));
    let baselines = Signal::derive(move || {
        let finished = runs.get().and_then(Result::ok).unwrap_or_default().runs.into_iter().filter(|run| run.finished);
        [(String::new(), "No baseline".into())]
            .into_iter()
            .chain(finished.map(|run| (run.id, run.label.unwrap_or_default())))
            .collect()
    });
    let asked = move || -> api::Result<TryPrompt> {
        let refusal = |text: &str| CallError::Refused(text.into());
        Ok(TryPrompt {
            label: filled(label).ok_or_else(|| refusal("Give the run a label."))?.trim().into(),
            turn_ids: turn_ids.get_untracked(),
            instructions: filled(instructions),
            model: filled(model),
            settings: None,
            judge: statements
                .get_untracked()
                .lines()
                .map(str::trim)
                .filter(|line| !line.is_empty())
                .map(Into::into)
                .collect(),
            judge_model: filled(judge_model),
            repeat: Some(
                repeat
                    .get_untracked()
                    .trim()
                    .parse()
                    .map_err(|_| refusal("The number of tries must be a whole number."))?,
            ),
            baseline: filled(baseline),
        })
    };
    let start = Action::new_local(move |(): &()| {
        let asked = asked();
        async move { calls::try_prompt(asked?).await }
    });
    on_success(start, move |id| query.go(href("/evals", &[("run", id)])));
    let which = move || if rows.ticked.read().is_empty() { "listed turn" } else { "selected turn" };
    view! {
        <section class="steps" aria-label="Try a prompt">
            <div class="bar">
                <h2>"Try a prompt"</h2>
                <button type="button" class="close" aria-label="Close the form" on:click=move |_| query.push(&[("trying", "")])></button>
            </div>
            <div class="scroll">
                <div class="inner">
                    <div class="sheet">
                        <p class="muted">"Each turn is asked again from its first model call. No tool runs: each answers from the turn's trace."</p>
                        <Field label="System prompt, or empty for each turn's own" value=instructions rows=8 />
                        <Field label="What a judge should find true of each new turn, one statement on a line" value=statements rows=2 />
                        <p class="muted small">"With no statement, a try passes if it ends without an error."</p>
                        <div class="settings">
                            <Field label="Label of the run" value=label rows=1 />
                            <Field label="Tries of each turn" value=repeat rows=1 />
                            <Field label="Model that answers" value=model rows=1 placeholder="each turn's own" />
                            <Field label="Model that judges" value=judge_model rows=1 placeholder="as configured" />
                        </div>
                        <div class="actions">
                            <button type="button" class="primary" on:click=move |_| dispatch_once(start, ())>
                                {move || format!("Run on {}", format::count(turn_ids.read().len() as u64, which()))}
                            </button>
                            <Select name="Baseline" options=baselines value=baseline choose=Callback::new(move |id| baseline.set(id)) />
                        </div>
                        <Problem error=error_of(start) />
                    </div>
                </div>
            </div>
        </section>
    }
}
