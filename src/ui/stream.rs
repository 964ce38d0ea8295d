//! A page's event stream. It resumes by itself, and gives its connection back when another tab needs it more:
//! browsers allow six for each host.

use std::{
    cell::RefCell,
    rc::{Rc, Weak},
    sync::Arc,
    time::Duration,
};

use leptos::{ev, prelude::*};
use trace::{Event, links};
use wasm_bindgen::{JsCast, closure::Closure};
use web_sys::{EventSource, MessageEvent};

use super::shared::{Link, Shared, every, is_visible, use_shared};

const RETRY: Duration = Duration::from_secs(1);
/// Once this many other tabs have connected since this one did, it only peeks now and then.
const NEWER_TABS_ALLOWED: usize = 3;
const PEEK: Duration = Duration::from_millis(150);
const ANNOUNCEMENT: &str = "agent-steps-stream";

pub enum News {
    /// The stream began with no position to resume from, so now is the time to load.
    Opened,
    Events(Vec<Event>),
}

type Listener = Closure<dyn Fn(MessageEvent)>;

struct Follower {
    shared: Shared,
    deliver: Rc<dyn Fn(News)>,
    tab: String,
    query: String,
    last_id: String,
    source: Option<EventSource>,
    listener: Option<Listener>,
    /// What has come since the first event of this frame.
    pending: Option<Vec<Event>>,
    newer_tabs: Vec<String>,
}

impl Follower {
    fn close(&mut self) {
        self.source.take().inspect(|source| source.close());
    }

    fn is_peeking(&self) -> bool {
        self.newer_tabs.len() >= NEWER_TABS_ALLOWED
    }

    fn open(&mut self) {
        if self.source.is_some() || !is_visible() {
            return;
        }
        let url = format!("/api/v1/events?{}&last_event_id={}", self.query, links::encode(&self.last_id));
        self.source = EventSource::new(&url).ok();
        for name in ["open", "error", "turn", "span", "delta", "reset"] {
            if let Some((source, listener)) = self.source.as_ref().zip(self.listener.as_ref()) {
                source.add_event_listener_with_callback(name, listener.as_ref().unchecked_ref()).ok();
            }
        }
    }

    fn claim(&mut self) {
        self.newer_tabs.clear();
        if let Ok(Some(storage)) = window().local_storage() {
            storage.set_item(ANNOUNCEMENT, &self.tab).ok();
        }
        self.open();
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        self.close();
        self.shared.stream.try_set(Link::Live);
    }
}

fn with(follower: &Weak<RefCell<Follower>>, work: impl FnOnce(&mut Follower)) {
    follower.upgrade().inspect(|follower| work(&mut follower.borrow_mut()));
}

fn receive(weak: &Weak<RefCell<Follower>>, message: &MessageEvent) {
    let Some(strong) = weak.upgrade() else { return };
    let (mut follower, name, later) = (strong.borrow_mut(), message.type_(), weak.clone());
    if name == "error" {
        follower.close();
        return follower.shared.stream.set(Link::Lost);
    }
    if name == "open" {
        follower.shared.stream.set(Link::Live);
        if follower.shared.server.get_untracked() == Link::Lost {
            follower.shared.check();
        }
        if follower.is_peeking() {
            set_timeout(
                move || {
                    with(&later, |follower| {
                        follower
                            .source
                            .take_if(|_| follower.newer_tabs.len() >= NEWER_TABS_ALLOWED)
                            .iter()
                            .for_each(EventSource::close)
                    })
                },
                PEEK,
            );
        }
        let deliver = follower.last_id.is_empty().then(|| follower.deliver.clone());
        drop(follower);
        return deliver.into_iter().for_each(|deliver| deliver(News::Opened));
    }
    let data = message.data().as_string().unwrap_or_default();
    let event = match name.as_str() {
        "turn" => serde_json::from_str(&data).map(|turn| Event::Turn(Arc::new(turn))).ok(),
        "span" => serde_json::from_str(&data).map(|span| Event::Span(Arc::new(span))).ok(),
        "delta" => serde_json::from_str(&data).map(|delta| Event::Delta(Arc::new(delta))).ok(),
        _ => None,
    };
    if !message.last_event_id().is_empty() {
        follower.last_id = message.last_event_id();
    }
    let event = event.unwrap_or(Event::Reset);
    if let Some(pending) = &mut follower.pending {
        return pending.push(event);
    }
    // The first event is built while the browser waits for its next frame, and all others together at that frame.
    follower.pending = Some(Vec::new());
    let deliver = follower.deliver.clone();
    drop(follower);
    deliver(News::Events(vec![event]));
    request_animation_frame(move || {
        let events = later.upgrade().and_then(|strong| strong.borrow_mut().pending.take());
        if let Some(events) = events.filter(|events| !events.is_empty()) {
            deliver(News::Events(events));
        }
    });
}

/// Follows `/api/v1/events?QUERY` for as long as the component that asks is mounted.
pub fn follow(query: Memo<String>, deliver: impl Fn(News) + Clone + 'static) {
    let shared = use_shared();
    Effect::new(move || start(shared, query.get(), Rc::new(deliver.clone())));
}

fn start(shared: Shared, query: String, deliver: Rc<dyn Fn(News)>) {
    let tab = js_sys::Math::random().to_string();
    let (last_id, pending, newer_tabs) = Default::default();
    let follower = Rc::new(RefCell::new(Follower {
        shared,
        deliver,
        tab,
        query,
        last_id,
        source: None,
        listener: None,
        pending,
        newer_tabs,
    }));
    let weak = Rc::downgrade(&follower);
    let on = move |work: fn(&mut Follower)| {
        let weak = weak.clone();
        move || with(&weak, work)
    };
    let (for_messages, for_tabs) = (Rc::downgrade(&follower), Rc::downgrade(&follower));
    follower.borrow_mut().listener = Some(Closure::new(move |message: MessageEvent| receive(&for_messages, &message)));
    follower.borrow_mut().claim();
    StoredValue::new_local(follower);

    let note_tab = move |event: web_sys::StorageEvent| {
        with(&for_tabs, |follower| {
            let tab = event
                .new_value()
                .filter(|tab| event.key().as_deref() == Some(ANNOUNCEMENT) && !follower.newer_tabs.contains(tab));
            follower.newer_tabs.extend(tab);
            if follower.is_peeking() {
                follower.close();
            }
        });
    };
    let mut handles = vec![window_event_listener(ev::storage, note_tab)];
    let on_use: fn(&mut Follower) = |follower| {
        if follower.is_peeking() {
            follower.claim()
        }
    };
    let on_visibility: fn(&mut Follower) = |follower| if is_visible() { follower.claim() } else { follower.close() };
    for (name, work) in [
        ("pointerdown", on_use),
        ("keydown", on_use),
        ("focus", on_use),
        ("visibilitychange", on_visibility),
        ("offline", Follower::close),
    ] {
        let work = on(work);
        handles.push(window_event_listener_untyped(name, move |_| work()));
    }
    on_cleanup(move || handles.into_iter().for_each(WindowListenerHandle::remove));
    let reconnect = on(|follower| {
        if !is_visible() || follower.shared.server.get_untracked() == Link::Lost {
            follower.close();
        }
        follower.open();
    });
    every(RETRY, reconnect);
}
