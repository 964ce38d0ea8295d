//! What every page shares: the state of the connection, the server's clock, and what there is to talk to.

use std::time::Duration;

use leptos::{prelude::*, task::spawn_local};
use trace::{
    Time,
    commands::{Roster, WaitingCall},
    keys::{Caller, Role},
};

use super::clock;
use crate::calls::{self, CallError};

const TICK: Duration = Duration::from_millis(100);
const CHECK: Duration = Duration::from_secs(2);
/// A check that takes longer has met a connection that died without a word.
const PATIENCE_MS: f64 = 8_000.0;

#[derive(Clone, Copy, PartialEq)]
pub enum Link {
    Connecting,
    Live,
    Lost,
}

impl Link {
    pub fn label(self) -> &'static str {
        match self {
            Self::Connecting => "Connecting",
            Self::Live => "Live",
            Self::Lost => "Reconnecting",
        }
    }
}

#[derive(Clone, Copy)]
pub struct Shared {
    pub link: Memo<Link>,
    /// Of the page's event stream, if it has one.
    pub stream: RwSignal<Link>,
    /// Of plain requests.
    pub server: Memo<Link>,
    pub roster: RwSignal<Roster>,
    /// The calls that wait for a person, oldest first.
    pub waiting: RwSignal<Vec<WaitingCall>>,
    /// Who is signed in, once the server has said so.
    pub caller: RwSignal<Option<Caller>>,
    /// How often the server has answered a check.
    pub answers: RwSignal<u64>,
    /// The server's time, so timers are right even if the browser's clock is not.
    pub now: RwSignal<Time>,
    reachable: RwSignal<Link>,
    /// The server's time less the browser's monotonic time, in ms.
    offset: StoredValue<f64>,
    checking_since: StoredValue<Option<f64>>,
}

pub fn use_shared() -> Shared {
    expect_context()
}

pub fn is_visible() -> bool {
    !document().hidden()
}

/// Repeats while the component that asks is mounted.
pub fn every(interval: Duration, work: impl Fn() + 'static) {
    if let Ok(handle) = set_interval_with_handle(work, interval) {
        on_cleanup(move || handle.clear());
    }
}

impl Shared {
    pub fn start() -> Self {
        let (stream, reachable) = (RwSignal::new(Link::Live), RwSignal::new(Link::Connecting));
        let shared = Self {
            link: Memo::new(move |_| if reachable.get() == Link::Live { stream.get() } else { reachable.get() }),
            server: Memo::new(move |_| reachable.get()),
            stream,
            reachable,
            roster: RwSignal::default(),
            waiting: RwSignal::default(),
            caller: RwSignal::default(),
            answers: RwSignal::default(),
            now: RwSignal::default(),
            offset: StoredValue::new(0.0),
            checking_since: StoredValue::new(None),
        };
        provide_context(shared);
        Effect::new(move || {
            shared.set_clock(clock::browser_time());
            shared.check();
            every(CHECK, move || shared.check());
            every(TICK, move || shared.tick());
        });
        shared
    }

    /// A key that can only read is not offered what the server would refuse.
    pub fn only_reads(self) -> bool {
        self.caller.read().as_ref().is_some_and(|caller| caller.role != Role::Full)
    }

    /// Why this caller cannot talk to the server's agents, if it cannot.
    pub fn chat_refusal(self) -> Option<&'static str> {
        let caller = self.caller.read();
        match caller.as_ref()? {
            caller if caller.role != Role::Full => Some("This key can only read."),
            caller if !caller.reaches_agents() => Some("This key is for another project than the server's own agents."),
            _ => None,
        }
    }

    fn tick(self) {
        self.now.set(Time::default().plus_ms(clock::monotonic_ms() + self.offset.get_value()));
    }

    fn set_clock(self, now: Time) {
        self.offset.set_value(now.millis() - clock::monotonic_ms());
        self.tick();
    }

    /// A hidden tab checks too, since its title counts the calls that wait.
    pub fn check(self) {
        let started = clock::monotonic_ms();
        match self.checking_since.get_value() {
            Some(since) if started - since < PATIENCE_MS => return,
            Some(_) => self.reachable.set(Link::Lost),
            None => {}
        }
        self.checking_since.set_value(Some(started));
        let roster_before = self.roster.get_untracked();
        spawn_local(async move {
            let answer = calls::roster().await;
            if answer == Err(CallError::SignedOut) {
                // The page itself then shows the sign-in form.
                window().location().reload().ok();
            }
            self.checking_since.set_value(None);
            self.reachable.set(if answer.is_ok() { Link::Live } else { Link::Lost });
            let Ok((now, roster, waiting, caller)) = answer else { return };
            if self.caller.read_untracked().as_ref() != Some(&caller) {
                self.caller.set(Some(caller));
            }
            *self.answers.write() += 1;
            if *self.waiting.read_untracked() != waiting {
                self.waiting.set(waiting);
            }
            // Small corrections would only make timers jitter.
            if (now.millis() - clock::monotonic_ms() - self.offset.get_value()).abs() > 250.0 {
                self.set_clock(now);
            }
            // A change of breakpoints meanwhile has brought a roster that may be newer than this one.
            if roster != roster_before && *self.roster.read_untracked() == roster_before {
                self.roster.set(roster);
            }
        });
    }
}
