//! The periods that have rollups: quarter hours, hours, quarter days and days, all counted in UTC. Every time zone's
//! hours start on a quarter hour.

use std::ops::Range;

const QUARTER_HOUR: i64 = 15 * 60 * 1_000_000;
/// Each is a multiple of the one before.
pub const LENGTHS: [i64; 4] = [QUARTER_HOUR, 4 * QUARTER_HOUR, 24 * QUARTER_HOUR, 96 * QUARTER_HOUR];

/// In microseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Period {
    pub start: i64,
    pub length: i64,
}

impl Period {
    pub fn shortest_around(time: i64) -> Self {
        Self::around(time, QUARTER_HOUR)
    }

    fn around(time: i64, length: i64) -> Self {
        Self { start: time - time.rem_euclid(length), length }
    }

    pub fn times(self) -> Range<i64> {
        self.start..self.start + self.length
    }

    /// This one, and then the longer ones that hold it.
    pub fn and_longer(self) -> impl Iterator<Item = Self> {
        LENGTHS
            .into_iter()
            .filter(move |&length| length >= self.length)
            .map(move |length| Self::around(self.start, length))
    }

    /// The fewest usable periods that cover as much of `times` as can be, in order.
    pub fn covering(times: Range<i64>, is_usable: impl Fn(Self) -> bool) -> Vec<Self> {
        let mut periods = Vec::new();
        let mut next = Self::shortest_around(times.start + QUARTER_HOUR - 1);
        while next.times().end <= times.end {
            let fits =
                |period: &Self| period.start == next.start && period.times().end <= times.end && is_usable(*period);
            let longest = next.and_longer().filter(fits).last();
            periods.extend(longest);
            next = Self::shortest_around(longest.unwrap_or(next).times().end);
        }
        periods
    }
}

/// What `periods`, which are in order, leave of `times`.
pub fn gaps(times: Range<i64>, periods: impl Iterator<Item = Period>) -> Vec<Range<i64>> {
    let mut gaps = Vec::new();
    let mut covered_until = times.start;
    for period in periods {
        gaps.push(covered_until..period.start);
        covered_until = period.times().end;
    }
    gaps.push(covered_until..times.end);
    gaps.retain(|gap| !gap.is_empty());
    gaps
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_is_covered_by_the_longest_periods_that_are_not_outdated() {
        let times = 91 * QUARTER_HOUR - 7..220 * QUARTER_HOUR + 7;
        let outdated: Vec<Period> = Period::shortest_around(217 * QUARTER_HOUR).and_longer().collect();
        let periods = Period::covering(times.clone(), |period| !outdated.contains(&period));
        let in_quarters: Vec<_> =
            periods.iter().map(|it| (it.start / QUARTER_HOUR, it.length / QUARTER_HOUR)).collect();
        assert_eq!(in_quarters, [(91, 1), (92, 4), (96, 96), (192, 24), (216, 1), (218, 1), (219, 1)]);
        let left = [times.start..91 * QUARTER_HOUR, outdated[0].times(), 220 * QUARTER_HOUR..times.end];
        assert_eq!(gaps(times, periods.into_iter()), left);
    }
}
