//! `agent-steps test`: runs saved turns in a store of their own, which is thrown away. A run with a label is copied out of it.

mod files;
mod junit;
mod printing;
mod shelf;

use std::{
    io::Write,
    process::ExitCode,
    sync::Arc,
    time::{Duration, Instant},
};

use files::TestCase;
use futures::{StreamExt, stream};
use indicatif::{ProgressBar, ProgressStyle};
use junit::Junit;
use quick_junit::NonSuccessKind;
use shelf::Shelf;
use trace::evals::{Attempt, Outcome, Run, RunRecord};

use super::{
    flags::{Common, Test},
    open::source,
    outcome::Result,
    signal::{HangUp, StopSignals},
    terminal::plain,
};
use crate::{
    agent::{Agents, Host, Options, RealTools, new_id},
    evals::{self, Mode, Verdict},
    live::{Live, Process, now},
    store::{IfMissing, KeySource, Location, Store},
};

const JOBS_WHEN_REPEATING: u32 = 4;
/// Under a baseline, nothing was seen to get worse, but not everything could be compared.
const INCONCLUSIVE: u8 = 2;

pub async fn test(common: &Common, flags: Test) -> Result {
    let mut junit = Junit::new();
    // An earlier report must not pass for this run's, even if this one is killed.
    if let Some(report) = flags.junit.as_ref().filter(|path| path.is_file()) {
        std::fs::remove_file(report).ok();
    }
    let mut stop = StopSignals::listen(HangUp::Ignored)?;
    let outcome = tokio::select! {
        outcome = run_all(common, &flags, &mut junit) => outcome,
        () = stop.next() => Err("the tests were stopped".into()),
    };
    if let Err(error) = &outcome {
        junit.add("agent-steps test", Duration::ZERO, Some(NonSuccessKind::Error), &plain(&error.to_string()));
    }
    if let Some(path) = &flags.junit {
        junit.write(path)?;
    }
    match outcome {
        Err(error) if flags.baseline.is_some() => {
            eprintln!("error: nothing was compared with the baseline: {}", plain(&error.to_string()));
            Ok(INCONCLUSIVE.into())
        }
        outcome => outcome,
    }
}

async fn run_all(common: &Common, flags: &Test, junit: &mut Junit) -> Result {
    let cases = files::cases(&flags.paths)?;
    if cases.is_empty() {
        return Err("no test was found there. Save one with \"Save turn as test\" in the dashboard.".into());
    }
    let source = source(common).checked()?;
    let shelf = Shelf::open(common, flags).await?;
    let baseline = match shelf.as_ref().zip(flags.baseline.as_ref()) {
        Some((shelf, label)) => Some(shelf.baseline(label).await?),
        None => None,
    };
    let record = RunRecord {
        id: new_id(),
        label: flags.label.clone(),
        started_at: now(),
        baseline: baseline.as_ref().map(|run| run.id.clone()),
        repeat: flags.repeat,
        cases: cases.iter().map(|case| (case.name.clone(), case.min_pass_rate())).collect(),
        note: None,
    };
    let storing = shelf.as_ref().filter(|_| flags.label.is_some());
    if let Some(shelf) = storing {
        shelf.begin(&record).await?;
    }

    let scratch = tempfile::Builder::new().prefix("agent-steps-test-").tempdir()?;
    let store =
        Store::open(&Location::Directory(scratch.path().into()), IfMissing::Create, KeySource::Temporary).await?;
    let options = Options { debug: common.debug, ..Options::default() };
    let agents = Agents::new(Host::new(Live::start(store, Process::Command).await?, source, options));
    let attempts =
        Session { agents: &agents, flags, cases: &cases, record: &record, shelf: storing }.run(junit).await?;
    agents.drain().await;
    agents.live().close_store().await;

    let mut run = Run::of(record, attempts);
    if let Some(baseline) = &baseline {
        run.compare_with(baseline);
        printing::caveats(&run, baseline).iter().for_each(|caveat| eprintln!("warning: {caveat}"));
    }
    print_end(flags, &run, baseline.as_ref(), storing)?;
    if let Some(shelf) = &shelf {
        shelf.close().await;
    }
    Ok(match baseline {
        Some(_) if run.has_worsened() => ExitCode::FAILURE,
        Some(_) if run.errors > 0 || run.change.is_none() => INCONCLUSIVE.into(),
        None if run.cases.iter().any(|case| case.outcome() != Outcome::Passed) => ExitCode::FAILURE,
        _ => ExitCode::SUCCESS,
    })
}

fn print_end(flags: &Test, run: &Run, baseline: Option<&Run>, shelf: Option<&Shelf>) -> Result<()> {
    if flags.json {
        return Ok(writeln!(std::io::stdout(), "{}", serde_json::to_string(run)?)?);
    }
    printing::totals(run)?;
    baseline.map(|baseline| printing::changes(run, baseline)).transpose()?;
    if let Some(link) = shelf.and_then(|shelf| shelf.link(&run.id)) {
        writeln!(std::io::stdout(), "{link}")?;
    }
    Ok(())
}

struct Session<'a> {
    agents: &'a Arc<Agents>,
    flags: &'a Test,
    cases: &'a [TestCase],
    record: &'a RunRecord,
    shelf: Option<&'a Shelf>,
}

/// The tries of one case that have ended.
#[derive(Clone, Default)]
struct Tries {
    verdicts: Vec<Verdict>,
    attempts: Vec<Attempt>,
    time: Duration,
}

impl Session<'_> {
    /// Tells of each case in the order of the files, as soon as all its tries have ended.
    async fn run(&self, junit: &mut Junit) -> Result<Vec<Attempt>> {
        let flags = self.flags;
        let real_tools = if flags.real_tools { RealTools::Approving(flags.approve.clone()) } else { RealTools::None };
        let mode = Mode {
            agent: flags.agent.clone(),
            real_tools,
            is_offline: flags.offline,
            judge_model: flags.judge_model.clone(),
            label: flags.label.clone(),
        };
        // Tools that really run may get in each other's way.
        let jobs = flags.jobs.unwrap_or(if flags.repeat > 1 && !flags.real_tools { JOBS_WHEN_REPEATING } else { 1 });
        let bar = ProgressBar::new(self.cases.len() as u64 * u64::from(flags.repeat));
        bar.set_style(ProgressStyle::with_template("{wide_bar} {pos} of {len}")?);
        bar.tick();

        let places = (0..self.cases.len()).flat_map(|at| (1..=flags.repeat).map(move |number| (at, number)));
        let mut ending =
            stream::iter(places).map(|(at, number)| self.try_once(at, number, &mode)).buffer_unordered(jobs as usize);
        let mut ended = vec![Tries::default(); self.cases.len()];
        let mut told = 0;
        while let Some(outcome) = ending.next().await {
            let (at, one) = outcome?;
            ended[at].verdicts.extend(one.verdicts);
            ended[at].attempts.extend(one.attempts);
            ended[at].time += one.time;
            bar.inc(1);
            while ended.get(told).is_some_and(|tries| tries.attempts.len() == flags.repeat as usize) {
                bar.suspend(|| self.tell(&self.cases[told], &ended[told], junit))?;
                told += 1;
            }
        }
        bar.finish_and_clear();
        Ok(ended.into_iter().flat_map(|tries| tries.attempts).collect())
    }

    async fn try_once(&self, at: usize, number: u32, mode: &Mode) -> Result<(usize, Tries)> {
        let case = &self.cases[at];
        let started = Instant::now();
        let verdict = match &case.test {
            Ok(test) => evals::run(self.agents, test, mode).await.unwrap_or_else(Verdict::of_error),
            Err(problem) => Verdict::of_error(problem),
        };
        let time = started.elapsed();
        let attempt = verdict.attempt(&case.name, number);
        if let Some(shelf) = self.shelf {
            shelf.add(&self.record.id, &attempt, self.agents.live()).await?;
        }
        Ok((at, Tries { verdicts: vec![verdict], attempts: vec![attempt], time }))
    }

    fn tell(&self, file: &TestCase, tries: &Tries, junit: &mut Junit) -> std::io::Result<()> {
        let case = trace::evals::Case::of(file.name.clone(), file.min_pass_rate(), tries.attempts.clone());
        let problem = match case.outcome() {
            Outcome::Passed => None,
            Outcome::Failed => Some(NonSuccessKind::Failure),
            Outcome::Error => Some(NonSuccessKind::Error),
        };
        let title = file.path.display().to_string();
        let report = printing::report_of(&tries.verdicts);
        junit.add(&title, tries.time, problem, &report);
        if !self.flags.json {
            return printing::case(&title, &case, &tries.verdicts);
        }
        if problem.is_some() {
            eprintln!("{title}: {report}");
        }
        Ok(())
    }
}
