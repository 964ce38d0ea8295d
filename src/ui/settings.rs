//! What this browser remembers between visits.

use std::str::FromStr;

use leptos::{ev, prelude::*};

#[derive(Clone, Copy)]
pub struct Settings {
    pub step_mode: RwSignal<bool>,
    /// In pixels.
    pub details_width: RwSignal<f64>,
    /// Who this browser is on a server that several people use.
    pub user_id: RwSignal<String>,
    /// Whom new conversations are with, if the reader has chosen someone.
    pub chosen_user: RwSignal<String>,
    /// Empty for the server's default.
    pub debug_level: RwSignal<String>,
}

impl Settings {
    pub fn provide() {
        provide_context(Self {
            step_mode: stored("agent-steps-step-mode", false),
            details_width: stored("agent-steps-details-width", 360.0),
            user_id: stored("agent-steps-user", format!("browser-{}", random_id())),
            chosen_user: stored("agent-steps-chosen-user", String::new()),
            debug_level: stored("agent-steps-debug-level", String::new()),
        });
    }
}

pub fn use_settings() -> Settings {
    expect_context()
}

pub fn random_id() -> String {
    (0..3).map(|_| format!("{:08x}", (js_sys::Math::random() * f64::from(u32::MAX)) as u32)).collect()
}

/// It is the same in every tab.
fn stored<T: FromStr + ToString + Send + Sync + 'static>(key: &'static str, default: T) -> RwSignal<T> {
    let storage = || window().local_storage().ok().flatten();
    let read = move || storage()?.get_item(key).ok()??.parse().ok();
    let value = RwSignal::new(read().unwrap_or(default));
    Effect::new(move |_| storage().map(|storage| storage.set_item(key, &value.read().to_string())));
    window_event_listener(ev::storage, move |event| {
        if let Some(newer) = read().filter(|_| event.key().as_deref() == Some(key)) {
            value.set(newer);
        }
    });
    value
}
