//! Loads that fill what the event stream keeps current. They end with the component that began them.

use futures::future::{AbortHandle, LocalBoxFuture, abortable};
use leptos::prelude::*;

#[derive(Clone, Copy)]
pub struct Tasks(StoredValue<Vec<AbortHandle>>);

impl Tasks {
    pub fn new() -> Self {
        let tasks = Self(StoredValue::default());
        on_cleanup(move || tasks.abort());
        tasks
    }

    pub fn abort(self) {
        self.0.try_update_value(|handles| handles.drain(..).for_each(|handle| handle.abort()));
    }

    pub fn spawn(self, work: impl Future<Output = ()> + 'static) {
        self.spawn_boxed(Box::pin(work));
    }

    fn spawn_boxed(self, work: LocalBoxFuture<'static, ()>) {
        let (work, handle) = abortable(work);
        let mark_done = handle.clone();
        let keep = |handles: &mut Vec<AbortHandle>| {
            handles.retain(|handle| !handle.is_aborted());
            handles.push(handle);
        };
        if self.0.try_update_value(keep).is_some() {
            leptos::task::spawn_local(async move {
                work.await.ok();
                mark_done.abort();
            });
        }
    }

    /// Drops the earlier work, whose answer is out of date.
    pub fn replace(self, work: impl Future<Output = ()> + 'static) {
        self.abort();
        self.spawn(work);
    }
}

/// The answer to the latest request, which is made again whenever what `request` reads changes. A `LocalResource`
/// can miss a change of a memo, and waits for an answer that is out of date before it asks again.
pub fn latest<T, Answer>(request: impl Fn() -> Answer + 'static) -> ReadSignal<Option<T>>
where
    T: Send + Sync + 'static,
    Answer: Future<Output = T> + 'static,
{
    let (answer, set_answer) = signal(None);
    let tasks = Tasks::new();
    Effect::new(move || {
        let pending = request();
        tasks.replace(async move { set_answer.set(Some(pending.await)) });
    });
    answer
}
