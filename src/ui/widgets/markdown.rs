//! Markdown on the page, patched in place as it streams.

use leptos::{html, prelude::*};
use trace::markdown::to_html;
use wasm_bindgen::JsCast;
use web_sys::Node;

/// Makes `shown` like `wanted` and keeps the nodes that it can, so that a selection survives streaming.
fn patch(shown: &Node, wanted: &Node) {
    let (mut old, mut new) = (shown.first_child(), wanted.first_child());
    while let Some(next) = new {
        new = next.next_sibling();
        let Some(current) = old else {
            shown.append_child(&next).ok();
            continue;
        };
        old = current.next_sibling();
        let added =
            current.node_value().zip(next.node_value()).and_then(|(was, is)| is.strip_prefix(&was).map(String::from));
        let is_same_element = || {
            current.node_value().is_none()
                && current.clone_node().ok().is_some_and(|bare| bare.is_equal_node(next.clone_node().ok().as_ref()))
        };
        match added {
            _ if current.is_equal_node(Some(&next)) => {}
            Some(added) => drop(current.unchecked_ref::<web_sys::CharacterData>().append_data(&added)),
            None if is_same_element() => patch(&current, &next),
            None => drop(shown.replace_child(&next, &current)),
        }
    }
    while let Some(extra) = old {
        old = extra.next_sibling();
        shown.remove_child(&extra).ok();
    }
}

#[component]
pub fn Markdown(
    #[prop(into)] source: Signal<String>,
    /// In characters.
    #[prop(optional)]
    limit: Signal<Option<usize>>,
    /// Set to whether `limit` has cut the text.
    #[prop(optional)]
    is_cut: RwSignal<bool>,
) -> impl IntoView {
    let holder = NodeRef::<html::Div>::new();
    let rendered = Memo::new(move |_| to_html(&source.read(), limit.get()));
    let (first_html, is_cut_at_first) = rendered.get_untracked();
    is_cut.set(is_cut_at_first);
    Effect::new(move || {
        let (html, is_cut_now) = rendered.get();
        is_cut.set(is_cut_now);
        if let Some((holder, wanted)) = holder.get_untracked().zip(document().create_element("div").ok()) {
            wanted.set_inner_html(&html);
            patch(&holder, &wanted);
        }
    });
    view! { <div class="markdown" node_ref=holder inner_html=first_html></div> }
}
