//! Long lists in an export. Every model call repeats its conversation, so an item that an earlier list had is named
//! by its number and not written again.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::weight::weight_of;

/// In bytes. A shorter list is written as it is.
const LONG_LIST: usize = 16 << 10;
const DEEPEST_LIST: usize = 4;

/// A list whose written items get the next numbers, and whose others are taken from earlier lists.
#[derive(Debug, Serialize, Deserialize)]
pub struct LongList {
    /// Counts the record's inputs, and then its journal's entries.
    value: usize,
    pointer: String,
    repeats: Vec<Repeat>,
    /// Of all its items, since the numbers are wrong in a file that has lost a line.
    check: String,
}

#[derive(Debug, Serialize, Deserialize)]
struct Repeat {
    /// Its place in the whole list.
    at: usize,
    first: usize,
    count: usize,
}

fn check_of(items: &[impl AsRef<str>]) -> String {
    let mut hasher = blake3::Hasher::new();
    for item in items {
        hasher.update(item.as_ref().as_bytes());
    }
    hasher.finalize().to_hex()[..16].into()
}

#[derive(Default)]
pub struct Folder {
    items: Vec<blake3::Hash>,
    numbers: HashMap<blake3::Hash, usize>,
}

impl Folder {
    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    pub fn fold<'a>(&mut self, values: impl Iterator<Item = &'a mut Value>) -> Vec<LongList> {
        let mut lists = Vec::new();
        for (index, value) in values.enumerate() {
            self.fold_within(value, index, String::new(), &mut lists);
        }
        lists
    }

    fn fold_within(&mut self, value: &mut Value, index: usize, pointer: String, lists: &mut Vec<LongList>) {
        match value {
            Value::Object(fields) if pointer.matches('/').count() < DEEPEST_LIST => {
                for (key, field) in fields {
                    let key = key.replace('~', "~0").replace('/', "~1");
                    self.fold_within(field, index, format!("{pointer}/{key}"), lists);
                }
            }
            Value::Array(items) => {
                let texts: Vec<String> = items.iter().map(Value::to_string).collect();
                if texts.iter().map(String::len).sum::<usize>() >= LONG_LIST {
                    let repeats = self.take_out_repeats(items, &texts);
                    lists.push(LongList { value: index, pointer, repeats, check: check_of(&texts) });
                }
            }
            _ => {}
        }
    }

    /// Only earlier lists count, so a list that shares nothing with them is written whole.
    fn take_out_repeats(&mut self, items: &mut Vec<Value>, texts: &[String]) -> Vec<Repeat> {
        let mut repeats: Vec<Repeat> = Vec::new();
        let mut written = Vec::new();
        for (at, item) in std::mem::take(items).into_iter().enumerate() {
            let hash = blake3::hash(texts[at].as_bytes());
            let goes_on = |last: &&mut Repeat| {
                last.at + last.count == at && self.items.get(last.first + last.count) == Some(&hash)
            };
            if let Some(last) = repeats.last_mut().filter(goes_on) {
                last.count += 1;
            } else if let Some(&first) = self.numbers.get(&hash) {
                repeats.push(Repeat { at, first, count: 1 });
            } else {
                items.push(item);
                written.push(hash);
            }
        }
        for hash in written {
            self.numbers.entry(hash).or_insert(self.items.len());
            self.items.push(hash);
        }
        repeats
    }
}

/// The written items so far, each as JSON and with the weight of all up to it.
#[derive(Default)]
pub struct Unfolder(Vec<(String, usize)>);

impl Unfolder {
    /// Takes in the list's written items. Returns the weight that its repeats will add.
    pub fn note(&mut self, list: &LongList, values: &[&mut Value]) -> Option<usize> {
        for item in values.get(list.value)?.pointer(&list.pointer)?.as_array()? {
            let text = item.to_string();
            let weight = self.weight_before(self.0.len())? + weight_of(text.as_bytes()) + size_of::<Value>();
            self.0.push((text, weight));
        }
        let weight =
            |it: &Repeat| Some(self.weight_before(it.first.checked_add(it.count)?)? - self.weight_before(it.first)?);
        list.repeats.iter().try_fold(0_usize, |sum, repeat| sum.checked_add(weight(repeat)?))
    }

    fn weight_before(&self, number: usize) -> Option<usize> {
        number.checked_sub(1).map_or(Some(0), |last| Some(self.0.get(last)?.1))
    }

    /// `None` if that does not give the list that was exported.
    pub fn unfold(&self, list: &LongList, values: &mut [&mut Value]) -> Option<()> {
        let items = values.get_mut(list.value)?.pointer_mut(&list.pointer)?.as_array_mut()?;
        let mut written = std::mem::take(items).into_iter();
        for Repeat { at, first, count } in &list.repeats {
            items.extend(written.by_ref().take(at.checked_sub(items.len())?));
            for (text, _) in self.0.get(*first..first.checked_add(*count)?)? {
                items.push(serde_json::from_str(text).ok()?);
            }
        }
        items.extend(written);
        let is_whole =
            list.repeats.is_empty() || check_of(&Vec::from_iter(items.iter().map(Value::to_string))) == list.check;
        is_whole.then_some(())
    }
}
