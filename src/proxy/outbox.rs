//! What a proxy has to report, in order, until its host takes it. Adding to it never waits.

use std::collections::{BTreeMap, VecDeque};

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{Notify, watch};
use trace::{Delta, SpanUpdate};

use super::host::News;
use crate::journal::Entry;

/// While the host is away, more than this is dropped.
const BYTES_KEPT: usize = 64 << 20;
const BYTES_AT_ONCE: usize = 4 << 20;

#[derive(Default)]
struct Queue {
    updates: VecDeque<(SpanUpdate, usize)>,
    bytes: usize,
    entries: Vec<Entry>,
    /// By the id of their span.
    drafts: BTreeMap<String, Delta>,
    dropped: usize,
}

#[derive(Default)]
pub struct Outbox {
    queue: Mutex<Queue>,
    pub has_news: Notify,
    /// The updates and entries that are waiting or on their way.
    pub undelivered: watch::Sender<usize>,
}

fn size_of_value(value: &Value) -> usize {
    size_of::<Value>()
        + match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(size_of_value).sum(),
            Value::Object(fields) => fields.iter().map(|(key, field)| key.len() + size_of_value(field)).sum(),
            _ => 0,
        }
}

impl Outbox {
    pub fn add(&self, updates: Vec<SpanUpdate>, entries: Vec<Entry>) {
        let mut queue = self.queue.lock();
        let mut added = entries.len();
        queue.entries.extend(entries);
        for update in updates {
            let payloads = [&update.input, &update.output].into_iter().flatten();
            let size = size_of::<SpanUpdate>() + payloads.map(size_of_value).sum::<usize>();
            if update.ending().is_some() {
                queue.drafts.remove(&update.id);
            }
            if queue.bytes > BYTES_KEPT {
                queue.dropped += 1;
                continue;
            }
            queue.bytes += size;
            queue.updates.push_back((update, size));
            added += 1;
        }
        self.undelivered.send_modify(|count| *count += added);
        self.has_news.notify_one();
    }

    pub fn draft(&self, so_far: Delta) {
        self.queue.lock().drafts.insert(so_far.span_id.clone(), so_far);
        self.has_news.notify_one();
    }

    pub fn take(&self) -> News {
        let queue = &mut *self.queue.lock();
        let mut news = News { entries: std::mem::take(&mut queue.entries), ..News::default() };
        let bytes_left = queue.bytes.saturating_sub(BYTES_AT_ONCE);
        while queue.bytes > bytes_left
            && let Some((update, size)) = queue.updates.pop_front()
        {
            queue.bytes -= size;
            news.updates.push(update);
        }
        // A draft must not come before its span.
        if queue.updates.is_empty() {
            news.drafts = std::mem::take(&mut queue.drafts).into_values().collect();
        } else {
            self.has_news.notify_one();
        }
        news
    }

    pub fn settle(&self, news: &News, is_lost: bool) {
        if is_lost {
            self.queue.lock().dropped += news.updates.len();
        }
        self.undelivered.send_modify(|count| *count -= news.updates.len() + news.entries.len());
    }

    /// The updates that the host does not have.
    pub fn missing(&self) -> usize {
        let dropped = self.queue.lock().dropped;
        dropped + *self.undelivered.borrow()
    }
}
