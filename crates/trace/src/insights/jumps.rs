//! Finds the moment at which a project's turns became much slower or dearer, and stayed so.

use serde::{Deserialize, Serialize};

/// On each side of the moment.
const FEWEST_TURNS: usize = 10;
const SMALLEST_FACTOR: f64 = 2.0;
/// In standard errors. Every moment is tried, so one that stands out by chance must stand out far.
const CLEAR_OF_NOISE: f64 = 6.0;

#[derive(Debug, PartialEq)]
pub(super) struct Jump {
    /// The position of the first value after it.
    pub at: usize,
    pub median_before: f64,
    pub median_after: f64,
}

fn median(values: &[f64]) -> f64 {
    *values.to_vec().select_nth_unstable_by(values.len() / 2, f64::total_cmp).1
}

/// Values that follow each other in time. Logarithms keep a few huge ones from deciding.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Stretch {
    start: i64,
    count: usize,
    sum_of_logs: f64,
    sum_of_squared_logs: f64,
}

impl Stretch {
    fn of(start: i64, value: f64) -> Self {
        let log = value.ln();
        Self { start, count: 1, sum_of_logs: log, sum_of_squared_logs: log * log }
    }

    fn add(&mut self, other: &Self) {
        self.count += other.count;
        self.sum_of_logs += other.sum_of_logs;
        self.sum_of_squared_logs += other.sum_of_squared_logs;
    }
}

/// The moment at which the values rise most clearly.
struct Rise {
    values_before: usize,
    /// Between the geometric means of the two sides.
    factor: f64,
    standard_errors: f64,
}

fn clearest_rise(stretches: &[Stretch]) -> Option<Rise> {
    let mut all = Stretch::default();
    stretches.iter().for_each(|stretch| all.add(stretch));
    let count = all.count as f64;
    let mut before = Stretch::default();
    let mut best: Option<(usize, f64, f64)> = None;
    for stretch in stretches {
        if before.count >= FEWEST_TURNS && all.count - before.count >= FEWEST_TURNS {
            let (count_before, count_after) = (before.count as f64, (all.count - before.count) as f64);
            let rise = (all.sum_of_logs - before.sum_of_logs) / count_after - before.sum_of_logs / count_before;
            let weighted_rise = rise * (count_before * count_after / count).sqrt();
            if weighted_rise > best.map_or(0.0, |(_, _, weighted)| weighted) {
                best = Some((before.count, rise, weighted_rise));
            }
        }
        before.add(stretch);
    }
    let (values_before, rise, weighted_rise) = best?;
    let spread = all.sum_of_squared_logs - all.sum_of_logs.powi(2) / count;
    let noise = ((spread - weighted_rise.powi(2)).max(0.0) / (count - 2.0)).sqrt();
    Some(Rise { values_before, factor: rise.exp(), standard_errors: weighted_rise / noise })
}

/// `values` are above zero, and in order of time.
pub(super) fn find(values: &[f64]) -> Option<Jump> {
    let stretches: Vec<Stretch> = values.iter().map(|&value| Stretch::of(0, value)).collect();
    let at = clearest_rise(&stretches).filter(|rise| rise.standard_errors > CLEAR_OF_NOISE)?.values_before;
    let jump = Jump { at, median_before: median(&values[..at]), median_after: median(&values[at..]) };
    (jump.median_after >= SMALLEST_FACTOR * jump.median_before).then_some(jump)
}

/// How a measure went over time, in enough detail to rule a jump out.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Course(Vec<Stretch>);

impl Course {
    pub fn add(&mut self, at: i64, value: Option<f64>) {
        self.0.extend(value.filter(|&value| value > 0.0).map(|value| Stretch::of(at, value)));
    }

    pub fn merge(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    /// A jump near either end rests on few values, so stretches stay short there.
    pub fn shrink(&mut self) {
        self.0.sort_by_key(|stretch| stretch.start);
        let count: usize = self.0.iter().map(|stretch| stretch.count).sum();
        let mut passed = 0;
        for stretch in std::mem::take(&mut self.0) {
            passed += stretch.count;
            let fits = |last: &&mut Stretch| {
                let joined = last.count + stretch.count;
                2 * joined <= usize::min(passed - joined, count - passed)
            };
            match self.0.last_mut().filter(fits) {
                Some(last) => last.add(&stretch),
                None => self.0.push(stretch),
            }
        }
    }

    /// It asks less than [`find`] does, since a stretch may hold values from both sides of the moment.
    pub fn may_jump(mut self) -> bool {
        self.0.sort_by_key(|stretch| stretch.start);
        clearest_rise(&self.0).is_some_and(|rise| {
            rise.factor >= SMALLEST_FACTOR.sqrt() && rise.standard_errors > CLEAR_OF_NOISE * 2.0 / 3.0
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Between 1 and 8, with no order.
    fn noise(at: usize) -> f64 {
        (crate::hash::of([at.to_string().as_str(), "seed"]) % 1_000) as f64 * 0.007 + 1.0
    }

    #[test]
    fn a_lasting_rise_is_found_and_noise_a_fall_or_a_spike_is_not() {
        let with = |factor: fn(usize) -> f64| find(&(0..600).map(|at| noise(at) * factor(at)).collect::<Vec<_>>());
        assert!(with(|at| if at < 400 { 1.0 } else { 4.0 }).is_some_and(|jump| jump.at.abs_diff(400) < 10));
        assert_eq!(with(|_| 1.0), None);
        assert_eq!(with(|at| if at < 400 { 4.0 } else { 1.0 }), None);
        assert_eq!(with(|at| if at == 595 { 1e4 } else { 1.0 }), None);
    }

    #[test]
    fn shrunk_courses_let_no_jump_pass_and_rule_noise_out() {
        let may_jump = |values: &[f64]| {
            let mut whole = Course::default();
            for (some, first) in values.chunks(1_000).zip((0..).step_by(1_000)) {
                let mut course = Course::default();
                some.iter().zip(first..).for_each(|(&value, at)| course.add(at, Some(value)));
                course.shrink();
                assert!(course.0.len() < 50);
                whole.merge(course);
            }
            whole.may_jump()
        };
        for (moment, factor) in [(15, 5.0), (130, 2.3), (1_500, 2.1), (2_444, 2.1), (2_950, 2.6), (2_987, 5.0)] {
            let values: Vec<f64> = (0..3_000).map(|at| noise(at) * if at < moment { 1.0 } else { factor }).collect();
            assert!(find(&values).is_some() && may_jump(&values), "at {moment}");
        }
        assert!(!may_jump(&(0..3_000).map(noise).collect::<Vec<_>>()));
    }
}
