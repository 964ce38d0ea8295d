//! `agent-steps test`: runs saved turns in a store of their own, which is thrown away.

use std::{
    io::Write,
    path::{Path, PathBuf},
    process::ExitCode,
    sync::Arc,
    time::{Duration, Instant},
};

use anstyle::{AnsiColor, Style};
use quick_junit::NonSuccessKind;
use trace::Status;
use walkdir::WalkDir;

use super::{
    flags::{Common, Test},
    junit::Junit,
    open::source,
    outcome::Result,
    signal::{HangUp, stop_signal},
    terminal::{DIM, mark, plain},
};
use crate::{
    agent::{Agents, Host, Options, RealTools},
    config::toml_file,
    evals::{self, Mode, SavedTest, Verdict},
    live::Live,
    store::{IfMissing, KeySource, Location, Store},
};

pub async fn test(common: &Common, flags: Test) -> Result {
    let mut junit = Junit::new();
    // An earlier report must not pass for this run's, even if this one is killed.
    if let Some(report) = flags.junit.as_ref().filter(|path| path.is_file()) {
        std::fs::remove_file(report).ok();
    }
    let outcome = tokio::select! {
        outcome = run_all(common, &flags, &mut junit) => outcome,
        () = stop_signal(HangUp::Ignored)? => Err("the tests were stopped".into()),
    };
    if let Err(error) = &outcome {
        junit.add("agent-steps test", Duration::ZERO, Some(NonSuccessKind::Error), &plain(&error.to_string()));
    }
    if let Some(path) = &flags.junit {
        junit.write(path)?;
    }
    outcome
}

async fn run_all(common: &Common, flags: &Test, junit: &mut Junit) -> Result {
    let paths = find_tests(&flags.paths)?;
    if paths.is_empty() {
        return Err("no test was found there. Save one with \"Save turn as test\" in the dashboard.".into());
    }
    let source = source(common).checked()?;
    let scratch = tempfile::Builder::new().prefix("agent-steps-test-").tempdir()?;
    let store =
        Store::open(&Location::Directory(scratch.path().into()), IfMissing::Create, KeySource::Temporary).await?;
    let options = Options { debug: common.debug, ..Options::default() };
    let agents = Agents::new(Host::new(Live::start(store).await?, source, options));
    let real_tools = if flags.real_tools { RealTools::Approving(flags.approve.clone()) } else { RealTools::None };
    let mode = Mode { agent: flags.agent.clone(), real_tools, is_offline: flags.offline };

    let mut failed = 0;
    for path in &paths {
        let started = Instant::now();
        let (verdict, problem) = match run_one(&agents, path, &mode).await {
            Ok(verdict) if verdict.failures.is_empty() => (verdict, None),
            Ok(verdict) => (verdict, Some(NonSuccessKind::Failure)),
            Err(error) => {
                (Verdict { failures: vec![error.to_string()], ..Verdict::default() }, Some(NonSuccessKind::Error))
            }
        };
        let notes = verdict.notes.iter().map(|note| format!("note: {note}"));
        let report = plain(&verdict.failures.iter().cloned().chain(notes).collect::<Vec<_>>().join("\n"));
        failed += usize::from(problem.is_some());
        junit.add(&path.display().to_string(), started.elapsed(), problem, &report);
        print_result(path, &verdict, &report)?;
    }
    agents.drain().await;
    agents.live().close_store().await;
    let legend = if failed > 0 { "\n(- expected, + actual)\n" } else { "\n" };
    writeln!(anstream::stdout(), "{legend}{} passed, {failed} failed", paths.len() - failed)?;
    Ok(if failed > 0 { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn find_tests(named: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut tests = Vec::new();
    for root in named {
        let is_visible =
            |entry: &walkdir::DirEntry| entry.depth() == 0 || !entry.file_name().to_string_lossy().starts_with('.');
        for entry in WalkDir::new(root).sort_by_file_name().into_iter().filter_entry(is_visible) {
            let entry = entry.map_err(|error| format!("cannot read {}: {error}", root.display()))?;
            if !entry.path().is_dir() && (entry.depth() == 0 || may_be_test(entry.path())) {
                tests.push(entry.into_path());
            }
        }
    }
    Ok(tests)
}

/// A TOML file that cannot be read may be a test, and so must fail.
fn may_be_test(path: &Path) -> bool {
    if !path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml")) {
        return false;
    }
    let Ok(table) = toml_file::read(path).and_then(|text| toml_file::parse::<toml::Table>(&text, path)) else {
        return true;
    };
    if table.is_empty() {
        eprintln!("warning: {} is empty, and was skipped", path.display());
    }
    SavedTest::is_meant_by(&table)
}

async fn run_one(agents: &Arc<Agents>, path: &Path, mode: &Mode) -> Result<Verdict> {
    let test: SavedTest = toml_file::parse(&toml_file::read(path)?, path)?;
    Ok(evals::run(agents, &test, mode).await?)
}

fn print_result(path: &Path, verdict: &Verdict, report: &str) -> std::io::Result<()> {
    let mut out = anstream::stdout();
    let status = if verdict.failures.is_empty() { Status::Ok } else { Status::Error };
    writeln!(out, "{} {} {DIM}{}{DIM:#}", mark(status), path.display(), verdict.summary)?;
    for line in report.lines() {
        let style = match line.chars().next() {
            Some('-') => AnsiColor::Green.on_default(),
            Some('+') => AnsiColor::Red.on_default(),
            _ => Style::new(),
        };
        writeln!(out, "    {style}{line}{style:#}")?;
    }
    Ok(())
}
