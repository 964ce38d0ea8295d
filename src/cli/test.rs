//! `agent-steps test`: runs saved turns in a store of their own, which is thrown away.

use std::{
    io::Write,
    path::{Path, PathBuf},
    process::ExitCode,
    time::Instant,
};

use anstyle::{AnsiColor, Style};
use trace::Status;

use super::{
    Result,
    flags::{Common, Test},
    open_app, settings,
    terminal::{DIM, mark, plain},
};
use crate::{
    agent::saved_test::{SavedTest, Verdict},
    api::{Access, App},
    store::Location,
};

struct Scratch(PathBuf);

impl Drop for Scratch {
    fn drop(&mut self) {
        std::fs::remove_dir_all(&self.0).ok();
    }
}

/// In a folder, a test is any TOML file that speaks of expectations; configurations lie among them.
fn find(path: &Path, is_named: bool, tests: &mut Vec<PathBuf>) -> Result<()> {
    let unreadable = |error| format!("cannot read {}: {error}", path.display());
    if !path.metadata().map_err(unreadable)?.is_dir() {
        let is_toml = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"));
        let is_test = |text: Vec<u8>| {
            String::from_utf8_lossy(&text)
                .lines()
                .any(|line| ["[expect", "message ="].iter().any(|it| line.trim_start().starts_with(it)))
        };
        tests.extend(
            (is_named || is_toml && is_test(std::fs::read(path).map_err(unreadable)?)).then(|| path.to_owned()),
        );
        return Ok(());
    }
    let mut entries =
        std::fs::read_dir(path).and_then(Iterator::collect::<std::io::Result<Vec<_>>>).map_err(unreadable)?;
    entries.retain(|entry| {
        !entry.file_name().to_string_lossy().starts_with('.') && (!entry.path().is_symlink() || entry.path().is_file())
    });
    entries.sort_by_key(std::fs::DirEntry::path);
    entries.iter().try_for_each(|entry| find(&entry.path(), false, tests))
}

async fn run_one(app: &App, path: &Path, real_tools: bool) -> Result<Verdict> {
    let test = SavedTest::parse(&std::fs::read_to_string(path)?, path)?;
    Ok(test.run(&app.agents, real_tools).await?)
}

pub async fn test(common: &Common, flags: Test) -> Result {
    let mut paths = Vec::new();
    flags.paths.iter().try_for_each(|path| find(path, true, &mut paths))?;
    if paths.is_empty() {
        return Err("no test was found there. Save one with \"Save turn as test\" in the dashboard.".into());
    }
    let scratch = Scratch(std::env::temp_dir().join(format!("agent-steps-test-{}", uuid::Uuid::new_v4().simple())));
    let app = open_app(settings(common).checked()?, &Location::Directory(scratch.0.clone()), Access::default()).await?;

    let (mut out, mut cases, mut failed) = (anstream::stdout(), String::new(), 0);
    for path in &paths {
        let (started, outcome) = (Instant::now(), run_one(&app, path, flags.real_tools).await);
        let verdict =
            outcome.unwrap_or_else(|error| Verdict { failures: vec![error.to_string()], summary: String::new() });
        let report = plain(&verdict.failures.join("\n"));
        writeln!(
            out,
            "{} {} {DIM}{}{DIM:#}",
            mark(if report.is_empty() { Status::Ok } else { Status::Error }),
            path.display(),
            verdict.summary
        )?;
        for line in report.lines() {
            let style =
                [('-', AnsiColor::Green), ('+', AnsiColor::Red)].iter().find(|(sign, _)| line.starts_with(*sign));
            let style = style.map_or(Style::new(), |(_, colour)| colour.on_default());
            writeln!(out, "    {style}{line}{style:#}")?;
        }
        failed += usize::from(!report.is_empty());
        let failure = report
            .lines()
            .next()
            .map(|first| format!("<failure message=\"{}\">{}</failure>", xml(first), xml(&report)));
        let (name, seconds) = (xml(&path.display().to_string()), started.elapsed().as_secs_f64());
        cases += &format!(
            "<testcase classname=\"agent-steps\" name=\"{name}\" time=\"{seconds:.3}\">{}</testcase>\n",
            failure.unwrap_or_default()
        );
    }
    app.agents.drain().await;
    let legend = if failed > 0 { "\n(- expected, + actual)\n" } else { "\n" };
    writeln!(out, "{legend}{} passed, {failed} failed", paths.len() - failed)?;
    if let Some(file) = flags.junit {
        let suite = format!(
            "<testsuite name=\"agent-steps\" tests=\"{}\" failures=\"{failed}\">\n{cases}</testsuite>",
            paths.len()
        );
        let report = format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>{suite}</testsuites>\n");
        std::fs::write(&file, report).map_err(|error| format!("cannot write {}: {error}", file.display()))?;
    }
    Ok(if failed > 0 { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn xml(text: &str) -> String {
    plain(text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
        .replace(['\u{fffe}', '\u{ffff}'], "")
}
