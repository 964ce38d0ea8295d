//! What a search found, as a list in which each document has its `text`, `source` and `score`.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use trace::Object;

use crate::json::{self, Loose};

const TEXT: [&str; 4] = ["page_content", "pageContent", "content", "text"];

fn document(found: &Value) -> Option<Value> {
    let fields = found.field(&["kwargs", "node"]).present().unwrap_or(found);
    let metadata = json::unpacked(&fields["metadata"]);
    let find = |names: &[&str]| [found, fields, &metadata].iter().find_map(|place| place.field(names).present());
    let mut document = json!({
        "text": fields.field(&TEXT).as_str()?,
        "source": find(&["source", "doc_uri", "url", "file_name", "file_path", "title"]).or(find(&["id"])),
        "score": find(&["score", "relevance_score", "similarity"]),
        "metadata": metadata.as_object().filter(|metadata| !metadata.is_empty()),
    });
    document.as_object_mut()?.retain(|_, value| !value.is_null());
    Some(document)
}

/// `None` unless the output is or holds a list of documents.
pub fn listed(output: &Value) -> Option<Value> {
    let found = output.field(&["documents", "nodes", "output"]).present().unwrap_or(output);
    found.as_array()?.iter().map(document).collect()
}

/// From attributes such as `PREFIX.0.document.content`.
pub fn flattened(attributes: &Value, prefix: &str) -> Option<Value> {
    let mut found = BTreeMap::<u32, Object>::new();
    for (key, value) in attributes.as_object()? {
        if let Some((index, field)) = key.strip_prefix(prefix).and_then(|path| path.split_once(".document."))
            && let Ok(index) = index.parse()
        {
            found.entry(index).or_default().insert(field.into(), value.clone());
        }
    }
    (!found.is_empty()).then(|| found.into_values().collect())
}
