//! A long list of which only the part near the screen is built. Blocks of rows, and blocks of blocks, leave an
//! empty space of their height behind when they are far away.

use std::{ops::Range, sync::Arc};

use leptos::{html, prelude::*};
use trace::outline::Item;
use wasm_bindgen::{JsCast, closure::Closure};
use web_sys::{IntersectionObserver, IntersectionObserverEntry, IntersectionObserverInit};

const ROWS_IN_BLOCK: usize = 4;
const BLOCKS_IN_BLOCK: usize = 32;
/// A reader starts at these first spans, so they do not wait a frame for each level to be found near the screen.
const OPENING: usize = 8;
const MARGIN: &str = "500px";

type GuessHeight = dyn Fn(&[Item]) -> usize + Send + Sync;

#[derive(Clone)]
pub struct Windowed {
    pub items: Memo<Vec<Item>>,
    /// A short list is built whole, so that the browser can search it.
    pub is_long: Memo<bool>,
    /// Kept built wherever they are.
    pub pinned: Memo<Vec<Item>>,
    /// In pixels, for a block that has never been built.
    pub guess_height: Arc<GuessHeight>,
    pub row: Arc<dyn Fn(Item) -> AnyView + Send + Sync>,
}

struct Watching(
    IntersectionObserver,
    #[expect(dead_code, reason = "called by the observer")] Closure<dyn Fn(js_sys::Array)>,
);

impl Drop for Watching {
    fn drop(&mut self) {
        self.0.disconnect();
    }
}

#[component]
pub fn WindowedList(list: Windowed) -> impl IntoView {
    view! { <Blocks list=StoredValue::new(list) range=0..usize::MAX size=ROWS_IN_BLOCK * BLOCKS_IN_BLOCK /> }
}

fn slice<'a>(items: &'a [Item], range: &Range<usize>) -> &'a [Item] {
    &items[range.start.min(items.len())..range.end.min(items.len())]
}

/// `range` of the list, in blocks of `size` rows.
#[component]
fn Blocks(list: StoredValue<Windowed>, range: Range<usize>, size: usize) -> impl IntoView {
    let (items, start) = (list.read_value().items, range.start);
    if size == 1 {
        let rows = Memo::new(move |_| slice(&items.read(), &range).to_vec());
        let row = list.read_value().row.clone();
        return view! { <For each=move || rows.get() key=|item| *item children=move |item| row(item) /> }.into_any();
    }
    let count = Memo::new(move |_| slice(&items.read(), &range).len().div_ceil(size));
    let block =
        move |index: usize| view! { <Block list range=start + index * size..start + (index + 1) * size /> }.into_any();
    view! { <For each=move || 0..count.get() key=|index| *index children=block /> }.into_any()
}

#[component]
fn Block(list: StoredValue<Windowed>, range: Range<usize>) -> impl IntoView {
    let Windowed { items, is_long, pinned, guess_height, .. } = list.get_value();
    let is_opening = slice(&items.read_untracked(), &range).first().is_some_and(|it| it.position() < Some(OPENING));
    let holder = NodeRef::<html::Div>::new();
    let is_near = RwSignal::new(is_opening || !is_long.get_untracked());
    let height = RwSignal::new(None);
    let (for_pins, for_height) = (range.clone(), range.clone());
    let is_pinned = move || pinned.read().iter().any(|item| slice(&items.read(), &for_pins).contains(item));
    let is_built = Memo::new(move |_| is_near.get() || !is_long.get() || is_pinned());
    Effect::new(move |_| {
        let holder = holder.get().filter(|_| is_long.get())?;
        let on_change = Closure::<dyn Fn(js_sys::Array)>::new(move |entries: js_sys::Array| {
            let entry: IntersectionObserverEntry = entries.at(-1).unchecked_into();
            if is_built.try_get_untracked() == Some(true) {
                height.set(Some(entry.bounding_client_rect().height()));
            }
            is_near.try_set(entry.is_intersecting());
        });
        let options = IntersectionObserverInit::new();
        options.set_root(holder.closest(".scroll").ok().flatten().as_ref());
        options.set_root_margin(MARGIN);
        let observer = IntersectionObserver::new_with_options(on_change.as_ref().unchecked_ref(), &options).ok()?;
        observer.observe(&holder);
        Some(StoredValue::new_local(Watching(observer, on_change)))
    });
    let guess = move || untrack(|| guess_height(slice(&items.read(), &for_height)) as f64);
    let space =
        move || if is_built.get() { String::new() } else { format!("{}px", height.get().unwrap_or_else(&guess)) };
    let inner = if range.len() > ROWS_IN_BLOCK { ROWS_IN_BLOCK } else { 1 };
    view! {
        <div class="block" node_ref=holder style:height=space>
            <Show when=move || is_built.get()><Blocks list range=range.clone() size=inner /></Show>
        </div>
    }
}
