//! Filters on a tool's arguments and results, and a sketch of those that settles most filters without reading a span.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    condition::{Side, StepTest, Test},
    gist_rules::json_in,
    hash,
    paths::{self, each_leaf, number_in},
    text_of,
};

/// Of each side of a call. For the rest, the span is read.
const MOST_LEAVES: usize = 48;

/// Whether a filter matches. Ordered, so that `min` is "and" and `max` is "or".
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Answer {
    No,
    ReadTheSpans,
    Yes,
}

/// Stored in a positional encoding.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sketch {
    tool: u64,
    sides: [SideSketch; 2],
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct SideSketch {
    is_whole: bool,
    leaves: Vec<Leaf>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Leaf {
    path: u32,
    value: u64,
    number: Option<f64>,
}

/// A tool call, with its input and output.
pub struct Call<'a> {
    pub tool: &'a str,
    pub sides: [Option<&'a Value>; 2],
}

/// 84.50 and 84.5 are one number, while "1.10" and "1.1" are two texts.
fn number_hash(digits: &str) -> u64 {
    let is_decimal = digits.contains('.') && !digits.contains(['e', 'E']);
    hash::of(["number", if is_decimal { digits.trim_end_matches('0').trim_end_matches('.') } else { digits }])
}

fn value_hash(leaf: &Value) -> u64 {
    if let Value::Number(number) = leaf { number_hash(number.as_str()) } else { hash::of([&*text_of(leaf)]) }
}

fn path_hash(path: &str) -> u32 {
    hash::of(path.split('.').filter(|key| !is_position(key) && !key.is_empty())) as u32
}

fn is_position(key: &str) -> bool {
    !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_digit())
}

impl Sketch {
    pub fn of(call: &Call<'_>) -> Self {
        Self { tool: hash::of([call.tool]), sides: call.sides.map(SideSketch::of) }
    }
}

impl SideSketch {
    fn of(value: Option<&Value>) -> Self {
        let Some(value) = value else { return Self { is_whole: true, leaves: Vec::new() } };
        let mut leaves = Vec::new();
        let is_whole = each_leaf(json_in(value).as_ref().unwrap_or(value), &mut |path, leaf| {
            let path = paths::of_keys(path);
            // A key of digits would pass for a position.
            let is_kept = leaves.len() < MOST_LEAVES && !path.split('.').any(is_position);
            if is_kept {
                leaves.push(Leaf { path: path_hash(&path), value: value_hash(leaf), number: number_in(leaf) });
            }
            is_kept
        });
        Self { is_whole, leaves }
    }
}

struct Wanted {
    test: StepTest,
    path: u32,
    has_position: bool,
    /// Of the value as a text, and as a number.
    hashes: [u64; 2],
}

impl Wanted {
    fn passes(&self, value: u64, number: Option<f64>) -> bool {
        match self.test.test {
            Test::Is(_) => self.hashes.contains(&value),
            Test::Compares(comparison, limit) => number.is_some_and(|number| comparison.holds(number, limit)),
        }
    }

    fn side(&self) -> usize {
        usize::from(self.test.side == Side::Output)
    }

    fn in_sketch(&self, sketch: &Sketch) -> Answer {
        let side = &sketch.sides[self.side()];
        let is_found = side.leaves.iter().any(|leaf| leaf.path == self.path && self.passes(leaf.value, leaf.number));
        match is_found {
            true if !self.has_position => Answer::Yes,
            false if side.is_whole => Answer::No,
            _ => Answer::ReadTheSpans,
        }
    }

    fn in_call(&self, call: &Call<'_>) -> Answer {
        let Some(value) = call.sides[self.side()] else { return Answer::No };
        let is_absent = each_leaf(json_in(value).as_ref().unwrap_or(value), &mut |path, leaf| {
            let is_at_path = || paths::of_keys(path) == self.test.path || paths::with_positions(path) == self.test.path;
            !(self.passes(value_hash(leaf), number_in(leaf)) && is_at_path())
        });
        if is_absent { Answer::No } else { Answer::Yes }
    }
}

/// With a tool, one of its calls must pass every test. Without, each test may be passed by any call.
pub struct StepFilter {
    tool: Option<(String, u64)>,
    wanted: Vec<Wanted>,
}

impl StepFilter {
    pub fn new(tool: Option<&str>, tests: Vec<StepTest>) -> Self {
        let wanted = |test: StepTest| {
            let value = if let Test::Is(value) = &test.test { value.as_str() } else { "" };
            Wanted {
                path: path_hash(&test.path),
                has_position: test.path.split('.').any(is_position),
                hashes: [hash::of([value]), number_hash(value)],
                test,
            }
        };
        Self { tool: tool.map(|name| (name.into(), hash::of([name]))), wanted: tests.into_iter().map(wanted).collect() }
    }

    pub fn by_sketches(&self, sketches: &[Sketch]) -> Answer {
        self.answer(sketches, |sketch, (_, hash)| sketch.tool == *hash, Wanted::in_sketch)
    }

    pub fn matches(&self, calls: &[Call<'_>]) -> bool {
        self.answer(calls, |call, (name, _)| call.tool == name, Wanted::in_call) == Answer::Yes
    }

    fn answer<T>(
        &self,
        calls: &[T],
        is_of: impl Fn(&T, &(String, u64)) -> bool,
        check: impl Fn(&Wanted, &T) -> Answer,
    ) -> Answer {
        let passes_all = |call: &T| self.wanted.iter().map(|wanted| check(wanted, call)).min().unwrap_or(Answer::Yes);
        let is_passed = |wanted: &Wanted| calls.iter().map(|call| check(wanted, call)).max().unwrap_or(Answer::No);
        match &self.tool {
            Some(tool) => calls.iter().filter(|call| is_of(call, tool)).map(passes_all).max().unwrap_or(Answer::No),
            None => self.wanted.iter().map(is_passed).min().unwrap_or(Answer::Yes),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::condition::{Check, Condition};

    fn step_filter(query: &str) -> StepFilter {
        let (tool, pairs): (Vec<_>, Vec<_>) =
            query.split('&').filter_map(|pair| pair.split_once('=')).partition(|(key, _)| *key == "tool");
        let test = |(key, value)| match Condition::read(key, value).unwrap().unwrap().check {
            Check::Step(test) => test,
            other => panic!("{other:?} is not about a step"),
        };
        StepFilter::new(tool.first().map(|(_, name)| *name), pairs.into_iter().map(test).collect())
    }

    #[test]
    fn the_sketch_never_contradicts_the_call() {
        let refund: Value = serde_json::from_str(
            r#"{"amount": 84.50, "v": "1.10", "items": [{"sku": "A"}, {"sku": "B"}], "by": {"7": "x"}}"#,
        )
        .unwrap();
        let long = json!((0..100).map(|n| json!({"n": n})).collect::<Vec<_>>());
        let other = json!({"amount": "9000"});
        let calls = [
            Call { tool: "refund", sides: [Some(&refund), Some(&long)] },
            Call { tool: "quote", sides: [Some(&other), None] },
        ];
        let sketches: Vec<Sketch> = calls.iter().map(Sketch::of).collect();
        for (query, expected) in [
            ("input.amount=84.5", true),
            ("input.v=1.1", false),
            ("input.amount=>1000", true),
            ("tool=refund&input.amount=>1000", false),
            ("tool=refund&input.amount=>80&input.amount=<=84.5", true),
            ("input.items.sku=B", true),
            ("input.items.0.sku=B", false),
            ("input.items.1.sku=B", true),
            ("input.by.7=x", true),
            ("input.by=x", false),
            ("output.n=99", true),
            ("output.n=100", false),
            ("output.amount=84.5", false),
        ] {
            let filter = step_filter(query);
            assert_eq!(filter.matches(&calls), expected, "{query}");
            assert_ne!(filter.by_sketches(&sketches), if expected { Answer::No } else { Answer::Yes }, "{query}");
        }
    }
}
