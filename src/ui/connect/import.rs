//! Importing files that are dropped on the page or chosen.

use std::time::Duration;

use leptos::prelude::*;
use trace::commands::{ImportProgress, Imported};

use crate::ui::{api, query::href, shared::every, tasks::Tasks};

#[derive(Clone)]
struct Upload {
    name: String,
    job: String,
    progress: RwSignal<ImportProgress>,
    outcome: RwSignal<Option<api::Result<Imported>>>,
}

/// Lives as long as the app, so that a file can be dropped on any page.
#[derive(Clone, Copy)]
pub struct Uploads {
    list: RwSignal<Vec<Upload>>,
    tasks: Tasks,
    owner: StoredValue<Option<Owner>>,
}

impl Uploads {
    pub fn provide() {
        let uploads =
            Self { list: RwSignal::default(), tasks: Tasks::new(), owner: StoredValue::new(Owner::current()) };
        provide_context(uploads);
        Effect::new(move || every(Duration::from_millis(300), move || uploads.ask_progress()));
    }

    pub fn add(self, files: Option<web_sys::FileList>) {
        let (Some(files), Some(owner)) = (files, self.owner.get_value()) else { return };
        let mut queue = Vec::new();
        for file in (0..files.length()).filter_map(|index| files.get(index)) {
            let (progress, outcome) = owner.with(Default::default);
            let upload = Upload { name: file.name(), job: js_sys::Math::random().to_string(), progress, outcome };
            self.list.write().insert(0, upload.clone());
            queue.push((upload, file));
        }
        self.tasks.spawn(async move {
            for (upload, file) in queue {
                let answer = api::post_body(&href("/api/v1/import", &[("job", &upload.job)]), file.into()).await;
                upload.outcome.set(Some(answer.and_then(|json| api::parse(&json))));
            }
        });
    }

    fn ask_progress(self) {
        if let Some(upload) =
            self.list.get_untracked().into_iter().rfind(|upload| upload.outcome.read_untracked().is_none())
        {
            self.tasks.spawn(async move {
                upload
                    .progress
                    .set(api::get(&href("/api/v1/import", &[("job", &upload.job)])).await.unwrap_or_default())
            });
        }
    }
}

#[component]
fn UploadRow(upload: Upload) -> impl IntoView {
    let Upload { name, progress, outcome, .. } = upload;
    let share_done = move || Some(progress.get()).filter(|it| it.total > 0).map(|it| it.done as f64 / it.total as f64);
    let state = move || match outcome.get() {
        None => view! { <progress aria-label="Importing" value=share_done></progress> }.into_any(),
        Some(Err(error)) => view! { <p class="problem" role="alert">{error.to_string()}</p> }.into_any(),
        Some(Ok(imported)) => {
            let open =
                imported.turn_ids.first().map(|id| view! { <a href=href("/traces", &[("turn", id)])>"Open"</a> });
            view! {
                <p role="status">{imported.summary()} ". " {open}</p>
                {imported.problems.into_iter().map(|problem| view! { <p class="problem">"Not read: " {problem}</p> }).collect_view()}
            }
            .into_any()
        }
    };
    view! { <li><span class="name">{name}</span>{state}</li> }
}

#[component]
pub fn ImportBox() -> impl IntoView {
    let uploads = expect_context::<Uploads>();
    let on_change = move |event: web_sys::Event| {
        let input = event_target::<web_sys::HtmlInputElement>(&event);
        uploads.add(input.files());
        input.set_value("");
    };
    view! {
        <label class="drop">
            <strong>"Drop files on any page, or choose them"</strong>
            <span class="muted">"OTLP, Agno event logs, audit logs and SSE dumps, AG-UI streams, aiXplain responses, Botpress traces, and exports"</span>
            <input class="unseen" type="file" multiple aria-label="Import files" on:change=on_change />
        </label>
        <ul class="entries"><For each=move || uploads.list.get() key=|upload| upload.job.clone() let:upload><UploadRow upload /></For></ul>
    }
}
