//! Stands between a program and its model: shows the traffic as turns, and holds a reply while a person decides.
//!
//! Invariants: unless someone steps in, each side gets the other's bytes as they come. Reporting never holds a request
//! up. A request never chooses its upstream, and is lent no key. A call that is held runs only once it is approved.

mod encoding;
mod entry;
mod exchange;
mod headers;
mod hold;
mod host;
mod live_host;
mod outbox;
mod private;
mod reading;
mod relay;
mod secrets;
mod source;
mod state;
mod steps;
mod upstream;
mod wrapped;

pub use entry::{Refused, relay};
pub use headers::KEY_HEADER;
pub use host::{Host, News, Undelivered};
pub use live_host::LiveHost;
pub use private::PrivatePort;
pub use state::{Demo, Proxy, Settings};
pub use upstream::Upstream;
