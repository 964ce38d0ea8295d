//! Times as the pages show them: always in the browser's zone.

use js_sys::Date;
use leptos::prelude::window;
use trace::Time;

fn date(time: Time) -> Date {
    Date::new(&time.millis().into())
}

pub fn browser_time() -> Time {
    Time::from_seconds(Date::now() / 1e3)
}

pub fn monotonic_ms() -> f64 {
    window().performance().map_or(0.0, |performance| performance.now())
}

pub fn utc_offset_minutes(at: Time) -> i64 {
    -date(at).get_timezone_offset() as i64
}

pub fn zone(at: Time) -> String {
    match utc_offset_minutes(at) {
        0 => "UTC".into(),
        minutes => {
            format!("UTC{}{:02}:{:02}", if minutes < 0 { '-' } else { '+' }, minutes.abs() / 60, minutes.abs() % 60)
        }
    }
}

pub fn day(time: Time) -> String {
    let date = date(time);
    format!("{}-{:02}-{:02}", date.get_full_year(), date.get_month() + 1, date.get_date())
}

pub fn of_day(time: Time) -> String {
    let date = date(time);
    format!("{:02}:{:02}:{:02}", date.get_hours(), date.get_minutes(), date.get_seconds())
}

pub fn precise(time: Time) -> String {
    format!("{}.{:03}", of_day(time), time.micros() / 1_000 % 1_000)
}

pub fn full(time: Time) -> String {
    format!("{} {} {}", day(time), precise(time), zone(time))
}

/// Leaves the date out for today.
pub fn brief(time: Time, now: Time) -> String {
    if day(time) == day(now) { of_day(time) } else { format!("{} {:.5}", day(time), of_day(time)) }
}

/// Of the values of a `date` and a `time` field.
pub fn local(date: &str, time: &str) -> Option<Time> {
    Some(Date::parse(&format!("{date}T{time}"))).filter(|ms| ms.is_finite()).map(|ms| Time::from_seconds(ms / 1e3))
}

pub async fn sleep(duration: std::time::Duration) {
    let (wake, woken) = futures::channel::oneshot::channel();
    leptos::prelude::set_timeout(move || wake.send(()).unwrap_or_default(), duration);
    woken.await.ok();
}
