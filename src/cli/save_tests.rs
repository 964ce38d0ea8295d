//! `agent-steps save-tests`: a folder of tests, of turns or of a CSV of questions. A file that is there is never replaced.

use std::{
    io::{Cursor, Read, Write},
    path::Path,
    process::ExitCode,
};

use axum::http::Method;
use futures::TryStreamExt;
use trace::format;

use super::{
    client::Client,
    flags::{Common, Filters, SaveTests},
    open::source,
    outcome::Result,
    private_file::PrivateFile,
    terminal::plain,
};
use crate::evals::{self, TestFile};

pub async fn save_tests(common: &Common, flags: SaveTests) -> Result {
    let files = match &flags.csv {
        Some(path) => of_csv(common, path, flags.filters)?,
        None => of_turns(common, flags.filters).await?,
    };
    let folder = &flags.folder;
    std::fs::create_dir_all(folder).map_err(|error| format!("cannot write {}: {error}", folder.display()))?;
    let mut written = 0;
    for TestFile { name, text } in files {
        let path = folder.join(name);
        if !path.exists() {
            let mut file = PrivateFile::create(&path)?;
            file.writer().write_all(text.as_bytes())?;
            file.finish()?;
            written += 1;
        } else if std::fs::read(&path).is_ok_and(|known| known != text.as_bytes()) {
            eprintln!(
                "warning: {} is there already and differs; it was kept. Delete it to save it anew.",
                path.display()
            );
        }
    }
    writeln!(std::io::stdout(), "Saved {} in {}", format::count(written, "new test"), folder.display())?;
    Ok(ExitCode::SUCCESS)
}

fn of_csv(common: &Common, path: &Path, mut filters: Filters) -> Result<Vec<TestFile>> {
    let named_agent = filters.agent.take();
    if filters.parse()? != trace::TurnFilter::default() {
        return Err("filters choose turns, so they cannot go with --csv".into());
    }
    let unreadable = |cause: &dyn std::error::Error| format!("cannot read {}: {cause}", path.display());
    let bytes = std::fs::read(path).map_err(|error| unreadable(&error))?;
    let read = formats::questions::read(&bytes).map_err(|error| unreadable(&error))?;
    for column in &read.ignored_columns {
        eprintln!("warning: the column `{}` is not one that a test takes, and was left out", plain(column));
    }
    let agent = named_agent.or_else(|| Some(source(common).checked().ok()?.config().agents.first()?.name.clone()));
    Ok(evals::of_questions(read.questions, agent.as_deref())?)
}

async fn of_turns(common: &Common, filters: Filters) -> Result<Vec<TestFile>> {
    let path = format!("/api/v1/tests?{}", filters.parse()?.to_query());
    let client = Client::for_reading(common).await?;
    let bytes = client.open(Method::GET, &path, Vec::new()).await?.map_ok(Vec::from).try_concat().await?;
    let mut archive = zip::ZipArchive::new(Cursor::new(bytes))?;
    let mut files = Vec::new();
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index)?;
        let name = Path::new(entry.name()).file_name().unwrap_or_default().to_string_lossy().into_owned();
        let mut text = String::new();
        entry.read_to_string(&mut text)?;
        if name.ends_with(".toml") {
            files.push(TestFile { name, text });
        } else {
            plain(&text).lines().for_each(|line| eprintln!("warning: left out {line}"));
        }
    }
    Ok(files)
}
