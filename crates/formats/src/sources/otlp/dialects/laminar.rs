//! Laminar. Its model calls also follow the GenAI conventions, which are read first.

use trace::SpanUpdate;

use super::{super::contents, Raw, json_content, take_type};

pub fn read(raw: &Raw, update: &mut SpanUpdate) {
    if !raw.has_prefix("lmnr.span.") {
        return;
    }
    take_type(raw, update, raw.get(&["lmnr.span.type"]).as_str().unwrap_or_default());
    contents::fill(update, || json_content(raw, &["lmnr.span.input"]), || json_content(raw, &["lmnr.span.output"]));
}
