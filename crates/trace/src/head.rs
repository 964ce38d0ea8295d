//! Taking in what an update says of its whole turn. The root has the last word; other spans only fill in.

use crate::{Head, SpanUpdate, shorten, text_of};

const LONGEST_LABEL: usize = 256;
const MOST_TAGS: usize = 64;
const MOST_METADATA_KEYS: usize = 64;
const LONGEST_METADATA_VALUE: usize = 2_000;
const LONGEST_WARNING: usize = 600;
const MOST_WARNINGS: usize = 20;
const LABELS_CUT: &str =
    "Some labels were left out or cut: a turn keeps 64 tags, and 64 metadata keys of 2,000 characters each.";

fn label(text: &str) -> String {
    shorten(text, LONGEST_LABEL).replace('\0', " ")
}

impl Head {
    pub(crate) fn take_from(&mut self, update: &mut SpanUpdate, is_from_root: bool) {
        if self.is_project_fixed {
            update.project = None;
        }
        for (slot, given) in [
            (&mut self.project, update.project.take()),
            (&mut self.environment, update.environment.take()),
            (&mut self.conversation_id, update.conversation_id.take()),
            (&mut self.user_id, update.user_id.take()),
            (&mut self.forked_from, update.forked_from.take()),
            (&mut self.release, update.release.take()),
            (&mut self.prompt, update.prompt.take()),
            (&mut self.test_run, update.test_run.take()),
        ] {
            if let Some(text) = given.filter(|text| !text.is_empty() && (is_from_root || slot.is_none())) {
                *slot = Some(label(&text));
            }
        }
        for tag in update.tags.take().into_iter().flatten().filter(|tag| !tag.trim().is_empty()) {
            self.add_tag(label(&tag));
        }
        for (key, value) in update.metadata.take().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
            let key = label(&key);
            if is_from_root || !self.metadata.contains_key(&key) {
                self.set_metadata(key, value);
            }
        }
        for score in std::mem::take(&mut update.scores) {
            if let Err(cause) = score.add_to(&mut self.scores) {
                self.warn(&format!("A score was left out: {cause}."));
            }
        }
        for warning in std::mem::take(&mut update.warnings) {
            self.warn(&warning);
        }
    }

    fn add_tag(&mut self, tag: String) {
        match self.tags.contains(&tag) {
            true => {}
            false if self.tags.len() < MOST_TAGS => self.tags.push(tag),
            false => self.warn(LABELS_CUT),
        }
    }

    fn set_metadata(&mut self, key: String, mut value: serde_json::Value) {
        if self.metadata.len() >= MOST_METADATA_KEYS && !self.metadata.contains_key(&key) {
            return self.warn(LABELS_CUT);
        }
        // One more than the limit is a value that was cut before, with its ellipsis.
        if text_of(&value).chars().count() > LONGEST_METADATA_VALUE + 1 {
            value = shorten(&text_of(&value), LONGEST_METADATA_VALUE).into();
            self.warn(LABELS_CUT);
        }
        self.metadata.insert(key, value);
    }

    fn warn(&mut self, warning: &str) {
        let warning = shorten(warning, LONGEST_WARNING);
        if self.warnings.len() < MOST_WARNINGS && !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }
}
