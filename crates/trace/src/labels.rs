//! All that a turn can be found and grouped by, as names and values.

use serde_json::Value;

use crate::{Turn, hash, paths, shorten, text_of};

/// A longer value goes by its start and a hash, since an index takes no long keys.
const LONGEST_VALUE: usize = 400;
const MOST_METADATA_VALUES: usize = 200;

pub fn indexed_form(text: &str) -> String {
    if text.len() <= LONGEST_VALUE {
        return text.replace('\0', " ");
    }
    format!("{}…{:x}", &text[..text.floor_char_boundary(LONGEST_VALUE - 20)], hash::of([text])).replace('\0', " ")
}

impl Turn {
    /// What its sender said of it, and its prompt's version, by the names of their filters.
    pub fn labels(&self) -> Vec<(String, String)> {
        let named = [
            ("project", &self.project),
            ("environment", &self.environment),
            ("release", &self.release),
            ("user", &self.user_id),
            ("prompt", &self.prompt),
        ];
        let mut labels: Vec<(String, String)> =
            named.into_iter().filter_map(|(name, value)| Some((name.into(), value.clone()?))).collect();
        labels.extend(self.tags.iter().map(|tag| ("tag".into(), tag.clone())));
        let limit = labels.len() + MOST_METADATA_VALUES;
        for (key, value) in &self.metadata {
            paths::each_leaf(value, &mut |path, leaf: &Value| {
                let name = format!("meta.{key}.{}", paths::of_keys(path));
                labels.push((shorten(name.trim_end_matches('.'), 200), text_of(leaf).into_owned()));
                labels.len() < limit
            });
        }
        labels
    }

    /// Each flag by itself, and as `FLAG:TOOL`.
    pub fn flag_labels(&self) -> Vec<String> {
        let of_tools =
            self.flagged_steps.iter().filter_map(|it| Some(format!("{}:{}", it.flag.as_str(), it.tool.as_ref()?)));
        let mut labels: Vec<String> = self.flags.iter().map(|flag| flag.as_str().to_owned()).chain(of_tools).collect();
        labels.sort();
        labels.dedup();
        labels
    }
}
