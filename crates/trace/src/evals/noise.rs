//! Whether a difference in passes is more than chance. Both tests are exact, so they hold for any number of repeats.
//!
//! Invariant: if nothing has changed, the chance that anything is called worse is at most 5%: half of that for all the
//! cases one by one, and half for the run as a whole.

const RISK: f64 = 0.025;

#[derive(Clone, Copy, Debug)]
pub struct Tries {
    pub passed: u32,
    pub failed: u32,
}

/// The tries of one case in the run that may have more passes, and in the one that may have fewer.
pub type Pair = [Tries; 2];

/// If the passes of both runs were dealt out at random, the chance of each number of them in the second run.
fn chances([first, second]: Pair) -> Vec<f64> {
    let passes = first.passed + second.passed;
    let failures = first.failed + second.failed;
    let drawn = second.passed + second.failed;
    let log_ways =
        |all: u32, chosen: u32| (0..chosen).map(|at| (f64::from(all - at) / f64::from(at + 1)).ln()).sum::<f64>();
    let chance = |count: u32| {
        if count > passes || drawn - count > failures {
            return 0.0;
        }
        (log_ways(passes, count) + log_ways(failures, drawn - count) - log_ways(passes + failures, drawn)).exp()
    };
    (0..=drawn).map(chance).collect()
}

/// For each case, whether the second run passes it less often: Fisher's exact test, with Tarone's correction for the
/// number of cases. A case that could not stand out however its tries fell, such as one that always passes, uses up
/// none of the risk.
pub fn cases_that_fell(pairs: &[Pair]) -> Vec<bool> {
    let all: Vec<Vec<f64>> = pairs.iter().map(|&pair| chances(pair)).collect();
    let least: Vec<f64> =
        all.iter().map(|chances| chances.iter().copied().find(|&chance| chance > 0.0).unwrap_or(1.0)).collect();
    let could_stand_out = |shares: usize| least.iter().filter(|&&chance| chance <= RISK / shares as f64).count();
    let shares = (1..=pairs.len()).find(|&shares| could_stand_out(shares) <= shares).unwrap_or(1);
    let fell = |(chances, pair): (&Vec<f64>, &Pair)| {
        chances[..=pair[1].passed as usize].iter().sum::<f64>() <= RISK / shares as f64
    };
    all.iter().zip(pairs).map(fell).collect()
}

/// Whether the second run passes less often over all cases, although no single one may show it: the exact form of the
/// Cochran–Mantel–Haenszel test.
pub fn whole_fell(pairs: &[Pair]) -> bool {
    let mut of_sum = vec![1.0];
    let mut passed = 0;
    // A case whose tries all passed, or all failed, adds the same to every sum.
    for &pair in pairs.iter().filter(|[a, b]| a.passed + b.passed > 0 && a.failed + b.failed > 0) {
        let chances = chances(pair);
        let mut next = vec![0.0; of_sum.len() + chances.len() - 1];
        for (sum, so_far) in of_sum.iter().enumerate() {
            for (count, chance) in chances.iter().enumerate() {
                next[sum + count] += so_far * chance;
            }
        }
        of_sum = next;
        passed += pair[1].passed as usize;
    }
    of_sum[..=passed].iter().sum::<f64>() <= RISK
}

#[cfg(test)]
mod tests {
    use super::*;

    /// SplitMix64, so that the simulation is the same every time.
    struct Dice(u64);

    impl Dice {
        fn tries(&mut self, repeats: u32, pass_rate: f64) -> Tries {
            let mut passes = || {
                self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
                let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
                let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
                (mixed ^ mixed >> 31) as f64 / (u64::MAX as f64) < pass_rate
            };
            let passed = (0..repeats).filter(|_| passes()).count() as u32;
            Tries { passed, failed: repeats - passed }
        }

        fn runs(&mut self, cases: usize, repeats: u32, rates: [f64; 2]) -> Vec<Pair> {
            (0..cases).map(|_| rates.map(|rate| self.tries(repeats, rate))).collect()
        }
    }

    const SIZES: [(usize, u32); 2] = [(50, 10), (3, 6)];

    #[test]
    fn an_unchanged_agent_is_called_worse_in_at_most_one_run_in_twenty() {
        for (cases, repeats) in SIZES {
            let mut dice = Dice(1);
            let is_called_worse = |pairs: Vec<Pair>| whole_fell(&pairs) || cases_that_fell(&pairs).contains(&true);
            let alarms = (0..1_000).filter(|_| is_called_worse(dice.runs(cases, repeats, [0.8, 0.8]))).count();
            assert!(alarms <= 50, "{alarms} of 1,000 with {cases} cases");
        }
    }

    #[test]
    fn a_case_that_goes_from_always_to_never_is_always_caught() {
        for (cases, repeats) in SIZES {
            let mut dice = Dice(2);
            for _ in 0..200 {
                let mut pairs = dice.runs(cases, repeats, [0.8, 0.8]);
                pairs[0] = [1.0, 0.0].map(|rate| dice.tries(repeats, rate));
                assert!(cases_that_fell(&pairs)[0]);
            }
        }
    }

    #[test]
    fn a_small_fall_in_every_case_shows_in_the_whole() {
        let pairs = Dice(3).runs(50, 10, [0.8, 0.6]);
        assert!(whole_fell(&pairs));
        assert!(!whole_fell(&pairs.iter().map(|&[before, after]| [after, before]).collect::<Vec<_>>()));
    }
}
