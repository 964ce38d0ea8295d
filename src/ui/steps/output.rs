//! A span's output for its card: from its preview where that is whole, and otherwise loaded.

use std::sync::Arc;

use leptos::prelude::*;
use serde_json::Value;
use trace::{Kind, Payload, Preview, Span, chat, shorten, text_of};

use crate::ui::{api, live_turn::Cell, tasks::Tasks};

pub const CLAMP: usize = 300;
/// More bytes than this are loaded only on request.
pub const LARGEST_LOADED: usize = 300_000;

/// One line, with an object's keys unquoted as a person would write them.
pub fn compact(preview: &Preview) -> String {
    let field = |(key, value): (&String, &Value)| format!("{key}: {value}");
    let text = match preview.value() {
        Some(Value::Object(fields)) => format!("{{{}}}", fields.iter().map(field).collect::<Vec<_>>().join(", ")),
        _ => preview.with_ellipsis(),
    };
    shorten(&text, CLAMP)
}

/// Left out where it only repeats the error.
pub fn own_output(span: &Span) -> Option<&Preview> {
    span.output_preview.as_ref().filter(|output| span.error_preview.as_ref() != Some(&output.text))
}

/// The span's payload, loaded if a preview is cut and the whole has fewer bytes than `limit`.
pub fn payload_if_cut(it: Signal<Arc<Span>>, limit: Signal<usize>) -> RwSignal<Option<Payload>> {
    let payload = RwSignal::new(None);
    let tasks = Tasks::new();
    Effect::new(move || {
        let it = it.get();
        let sizes = [it.input_preview.as_ref().filter(|_| it.kind == Kind::State), it.output_preview.as_ref()];
        let size: usize = sizes.into_iter().flatten().filter_map(|preview| preview.bytes).sum();
        if (1..limit.get()).contains(&size) {
            tasks.replace(async move {
                payload.set(api::span(&it.turn_id, &it.id).await.ok().map(|detail| detail.payload))
            });
        }
    });
    payload
}

/// A span's text: as it streams, then as stored, and in full if it has fewer bytes than `limit`.
pub fn whole_output(cell: &Cell, limit: Signal<usize>) -> Memo<String> {
    let (it, draft) = (Signal::from(cell.span.clone()), cell.draft.clone());
    let payload = payload_if_cut(it, limit);
    Memo::new(move |_| {
        let (it, draft): (Arc<Span>, String) = (it.get(), draft.get());
        let loaded = payload.read().as_ref().and_then(|payload| {
            let output = payload.output.as_ref()?;
            if it.kind == Kind::Llm { chat::reply_text(output) } else { Some(text_of(output).into_owned()) }
        });
        match &it.output_preview {
            Some(preview) if !preview.is_cut() => preview.text.clone(),
            Some(preview) => {
                loaded.unwrap_or_else(|| if draft.len() > preview.text.len() { draft } else { preview.with_ellipsis() })
            }
            None => draft,
        }
    })
}

/// A span's output, if it is JSON.
pub fn json_output(span: Signal<Arc<Span>>) -> Memo<Option<Value>> {
    let is_json = Memo::new(move |_| span.read().output_preview.as_ref().is_some_and(|output| output.json));
    let payload = payload_if_cut(span, Signal::derive(move || if is_json.get() { LARGEST_LOADED } else { 0 }));
    Memo::new(move |_| {
        let whole_preview = span.read().output_preview.as_ref().and_then(Preview::value);
        whole_preview.or_else(|| payload.read().as_ref()?.output.clone())
    })
}
