//! The images that go with the next message.

use futures::channel::oneshot;
use leptos::prelude::*;
use trace::{
    Image,
    commands::{IMAGE_TYPES, MOST_IMAGE_BYTES, MOST_IMAGES},
    shown,
};
use wasm_bindgen::{JsCast, closure::Closure};
use web_sys::{File, FileList, FileReader};

use crate::{
    calls::CallError,
    ui::{
        api,
        memory::use_memory,
        widgets::{Problem, error_of},
    },
};

async fn base64_of(file: &File) -> Option<String> {
    let reader = FileReader::new().ok()?;
    let (finish, finished) = oneshot::channel();
    reader.set_onloadend(Some(Closure::once_into_js(move || finish.send(()).is_ok()).unchecked_ref()));
    reader.read_as_data_url(file).ok()?;
    finished.await.ok()?;
    Some(reader.result().ok()?.as_string()?.split_once(',')?.1.to_owned())
}

async fn attach(file: File, images: RwSignal<Vec<Image>>) -> api::Result<()> {
    let refuse = |cause: String| Err(CallError::Refused(format!("\"{}\" was not attached: {cause}.", file.name())));
    let bytes_so_far: usize = images.read_untracked().iter().map(|image| image.data.len() / 4 * 3).sum();
    if !IMAGE_TYPES.contains(&file.type_().as_str()) {
        return refuse("it is no PNG, JPEG, GIF or WebP image".into());
    }
    if images.read_untracked().len() >= MOST_IMAGES || bytes_so_far + file.size() as usize > MOST_IMAGE_BYTES {
        return refuse(format!("a message takes {MOST_IMAGES} images, of {} MiB together", MOST_IMAGE_BYTES >> 20));
    }
    let Some(data) = base64_of(&file).await else { return refuse("it could not be read".into()) };
    images.write().push(Image { mime_type: file.type_(), data });
    Ok(())
}

#[derive(Clone, Copy)]
pub struct Attacher {
    images: RwSignal<Vec<Image>>,
    action: Action<StoredValue<Vec<File>, LocalStorage>, api::Result<()>>,
}

impl Attacher {
    pub fn new() -> Self {
        let images = use_memory().draft_images;
        let action = Action::new_local(move |files: &StoredValue<Vec<File>, LocalStorage>| {
            let files = files.get_value();
            async move {
                let mut outcome = Ok(());
                for file in files {
                    outcome = outcome.and(attach(file, images).await);
                }
                outcome
            }
        });
        Self { images, action }
    }

    /// Returns whether there were any files.
    pub fn add(self, files: Option<FileList>) -> bool {
        let files: Vec<File> = files.iter().flat_map(|list| (0..list.length()).filter_map(|at| list.get(at))).collect();
        let has_files = !files.is_empty();
        if has_files {
            self.action.dispatch_local(StoredValue::new_local(files));
        }
        has_files
    }

    pub fn forget_problem(self) {
        self.action.clear();
    }
}

#[component]
pub fn AttachButton(attacher: Attacher) -> impl IntoView {
    let on_change = move |event: web_sys::Event| {
        let input = event_target::<web_sys::HtmlInputElement>(&event);
        attacher.add(input.files());
        input.set_value("");
    };
    view! {
        <label class="attach" title="Attach an image, or paste one">
            <input class="unseen" type="file" multiple accept=IMAGE_TYPES.join(",") aria-label="Attach an image" on:change=on_change />
        </label>
    }
}

#[component]
pub fn Attached(attacher: Attacher) -> impl IntoView {
    let images = attacher.images;
    let preview = move |(at, image): (usize, &Image)| {
        let name = format!("Remove image {}", at + 1);
        // The next image moves under the pointer.
        let remove = move |event: web_sys::MouseEvent| {
            if event.detail() <= 1 && at < images.read_untracked().len() {
                images.write().remove(at);
            }
        };
        view! { <button type="button" aria-label=name.clone() title=name on:click=remove><img src=shown::data_url(image) alt="" /></button> }
    };
    view! {
        <Problem error=error_of(attacher.action) />
        <div class="attached">{move || images.read().iter().enumerate().map(preview).collect_view()}</div>
    }
}
