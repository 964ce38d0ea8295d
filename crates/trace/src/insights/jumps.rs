//! Finds the moment at which a project's turns became much slower or dearer, and stayed so.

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

/// `values` are above zero, and in order of time. Logarithms keep a few huge ones from deciding.
pub(super) fn find(values: &[f64]) -> Option<Jump> {
    if values.len() < 2 * FEWEST_TURNS {
        return None;
    }
    let logs: Vec<f64> = values.iter().map(|value| value.ln()).collect();
    let count = logs.len() as f64;
    let sum: f64 = logs.iter().sum();
    let mut sum_before = 0.0;
    let mut best = (0, 0.0);
    for (at, log) in logs[..=logs.len() - FEWEST_TURNS].iter().enumerate() {
        let before = at as f64;
        let rise = (sum - sum_before) / (count - before) - sum_before / before;
        let weighted_rise = rise * (before * (count - before) / count).sqrt();
        if at >= FEWEST_TURNS && weighted_rise > best.1 {
            best = (at, weighted_rise);
        }
        sum_before += log;
    }
    let (at, weighted_rise) = best;
    if at == 0 {
        return None;
    }
    let spread: f64 = logs.iter().map(|log| (log - sum / count).powi(2)).sum();
    let noise = ((spread - weighted_rise.powi(2)).max(0.0) / (count - 2.0)).sqrt();
    let jump = Jump { at, median_before: median(&values[..at]), median_after: median(&values[at..]) };
    let is_real = weighted_rise > CLEAR_OF_NOISE * noise && jump.median_after >= SMALLEST_FACTOR * jump.median_before;
    is_real.then_some(jump)
}

#[cfg(test)]
mod tests {
    use super::find;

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
}
