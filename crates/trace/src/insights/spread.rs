//! Durations, kept so that their percentiles can be found.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// An `f32` without its last bits stands for a band of values that are all within 0.8% of its middle.
const DROPPED_BITS: u32 = 17;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Percentiles {
    pub p50: Option<f64>,
    pub p95: Option<f64>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Spread {
    exact: Vec<f32>,
    counts_by_band: BTreeMap<u32, usize>,
}

impl Spread {
    pub fn add(&mut self, values: impl IntoIterator<Item = f32>) {
        self.exact.extend(values);
    }

    pub fn merge(&mut self, other: &Self) {
        self.exact.extend(&other.exact);
        for (&band, count) in &other.counts_by_band {
            *self.counts_by_band.entry(band).or_default() += count;
        }
    }

    /// After this it takes about the same room, however many values it has.
    pub fn round(&mut self) {
        for value in std::mem::take(&mut self.exact) {
            *self.counts_by_band.entry(value.abs().to_bits() >> DROPPED_BITS).or_default() += 1;
        }
    }

    /// By nearest rank, so each is a value that occurred, unless some were rounded.
    pub fn percentiles(mut self) -> Percentiles {
        if !self.counts_by_band.is_empty() {
            self.round();
        }
        let count = self.exact.len() + self.counts_by_band.values().sum::<usize>();
        let mut percentile = |percent: usize| {
            let value = self.nth_smallest((count * percent).div_ceil(100).checked_sub(1)?)?;
            Some((f64::from(value) * 1e3).round() / 1e3)
        };
        Percentiles { p50: percentile(50), p95: percentile(95) }
    }

    fn nth_smallest(&mut self, rank: usize) -> Option<f32> {
        if !self.exact.is_empty() {
            return Some(*self.exact.select_nth_unstable_by(rank, f32::total_cmp).1);
        }
        let mut passed = 0;
        for (band, count) in &self.counts_by_band {
            passed += count;
            if passed > rank {
                return Some(f32::from_bits((band << DROPPED_BITS) + (1 << (DROPPED_BITS - 1))));
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_some_values_moves_a_percentile_by_less_than_a_hundredth() {
        for scale in [0.0, 0.37, 1.0, 513.0, 86_400.0] {
            let values = |range: std::ops::Range<u16>| range.map(move |n| f32::from(n) * scale);
            let (mut rounded, mut all) = (Spread::default(), Spread::default());
            rounded.add(values(1..700));
            rounded.round();
            all.add(values(700..1_001));
            all.merge(&rounded);
            let Percentiles { p50, p95 } = all.percentiles();
            for (found, exact) in [(p50, 500.0 * f64::from(scale)), (p95, 950.0 * f64::from(scale))] {
                assert!((found.unwrap() - exact).abs() <= exact / 100.0, "{found:?} for {exact}");
            }
        }
    }
}
