//! An instant, written as RFC 3339 in UTC.

use std::{fmt, str::FromStr};

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// Microseconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(value_type = String, format = DateTime))]
pub struct Time(i64);

/// The start of the year 3000.
const LATEST: i64 = 32_503_680_000_000_000;

impl Time {
    pub fn from_micros(micros: i64) -> Self {
        Self(micros.clamp(0, LATEST))
    }

    pub fn from_seconds(seconds: f64) -> Self {
        Self::from_micros((seconds * 1e6).round() as i64)
    }

    pub fn micros(self) -> i64 {
        self.0
    }

    pub fn millis(self) -> f64 {
        self.0 as f64 / 1e3
    }

    /// False for an instant at or beyond the ends of the range, which no real clock gives.
    pub fn is_plausible(self) -> bool {
        0 < self.0 && self.0 < LATEST
    }

    pub fn plus_ms(self, ms: f64) -> Self {
        Self::from_micros(self.0.saturating_add((ms * 1e3).round() as i64))
    }

    /// Never negative, since senders' clocks disagree.
    pub fn ms_since(self, earlier: Self) -> f64 {
        (self.0 - earlier.0).max(0) as f64 / 1e3
    }
}

impl From<Timestamp> for Time {
    fn from(timestamp: Timestamp) -> Self {
        Self::from_micros(timestamp.as_microsecond())
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.6}", Timestamp::from_microsecond(self.0).unwrap_or_default())
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0:?} is not an RFC 3339 time with a zone, such as 2026-01-31T14:02:11Z")]
pub struct TimeError(String);

impl FromStr for Time {
    type Err = TimeError;

    fn from_str(text: &str) -> Result<Self, TimeError> {
        text.trim().parse::<Timestamp>().map(Self::from).map_err(|_| TimeError(crate::shorten(text, 60)))
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}
