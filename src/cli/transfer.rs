//! `agent-steps import`, `export` and `backup`.

use std::{
    fs::File,
    io::{BufRead, BufReader, BufWriter, Read, Write},
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use axum::http::Method;
use formats::sources::archive::FOLLOWING_LINE;
use futures::TryStreamExt;
use indicatif::{ProgressBar, ProgressStyle};
use trace::commands::{ImportProgress, Imported};

use super::{
    client::{Client, collect},
    flags::{Common, Filters},
    outcome::Result,
    private_file::PrivateFile,
    terminal::plain,
};
use crate::{
    archive::DAMAGE_TRAILER,
    store::{self, Location},
};

/// An export of any size is sent in parts of about this many bytes.
const PART: u64 = 4 << 20;
const EXPORT_START: &[u8] = b"{\"agent_steps\":";

pub async fn import(common: &Common, files: &[PathBuf], project: Option<String>, json: bool) -> Result {
    let (client, mut code) = (Client::connect(common).await?, ExitCode::SUCCESS);
    let query = serde_urlencoded::to_string([("project", project), ("job", Some(uuid::Uuid::new_v4().to_string()))])?;
    for path in files {
        let bar = ProgressBar::new(path.metadata().map_or(0, |metadata| metadata.len()))
            .with_message(path.display().to_string());
        bar.set_style(ProgressStyle::with_template("{msg} {wide_bar} {percent}%")?);
        let outcome = import_file(&client, path, &format!("/api/v1/import?{query}"), &bar).await;
        bar.finish_and_clear();
        match outcome {
            Ok(imported) => {
                let line = if json {
                    serde_json::to_string(&imported)?
                } else {
                    format!("{}: {}", path.display(), imported.summary())
                };
                writeln!(std::io::stdout(), "{line}")?;
                imported
                    .problems
                    .iter()
                    .for_each(|problem| eprintln!("warning: {}: {}", path.display(), plain(problem)));
            }
            Err(error) => {
                eprintln!("error: {}: {}", path.display(), plain(&error.to_string()));
                code = ExitCode::FAILURE;
            }
        }
    }
    client.close().await;
    Ok(code)
}

async fn import_file(client: &Client, path: &Path, route: &str, bar: &ProgressBar) -> Result<Imported> {
    let source: Box<dyn Read> = if path == "-" { Box::new(std::io::stdin()) } else { Box::new(File::open(path)?) };
    let mut reader = BufReader::new(source);
    let part_size = if reader.fill_buf()?.starts_with(EXPORT_START) { PART } else { u64::MAX };
    let mut total: Option<Imported> = None;
    let mut next_line = Vec::new();
    loop {
        let mut part = std::mem::take(&mut next_line);
        reader.by_ref().take(part_size).read_to_end(&mut part)?;
        reader.read_until(b'\n', &mut part)?;
        while reader.read_until(b'\n', &mut next_line)? > 0 && next_line.starts_with(FOLLOWING_LINE) {
            part.append(&mut next_line);
        }
        if let Some(total) = total.take_if(|_| part.trim_ascii().is_empty()) {
            return Ok(total);
        }
        let (start, size) = (bar.position(), part.len());
        let send = async { collect(client.open(Method::POST, route, part).await?).await };
        let follow = async {
            loop {
                tokio::time::sleep(Duration::from_millis(200)).await;
                if let Ok(ImportProgress { done, total: total @ 1.. }) = client.get_json(route).await {
                    bar.set_position(start + (size * done / total) as u64);
                }
            }
        };
        let answer = tokio::select! {
            answer = send => answer,
            answer = follow, if !bar.is_hidden() => answer,
        };
        bar.set_position(start + size as u64);
        match (&mut total, answer) {
            (Some(total), Ok(answer)) => total.go_on_with(&serde_json::from_str(&answer)?),
            (Some(total), Err(error)) => {
                return Err(format!("{error} (imported before that: {})", total.summary()).into());
            }
            (None, answer) => total = Some(serde_json::from_str(&answer?)?),
        }
    }
}

pub async fn export(common: &Common, filters: Filters, format: &str, output: Option<PathBuf>) -> Result {
    let route =
        format!("/api/v1/export?format={}&damage_trailer&{}", format.to_lowercase(), filters.parse()?.to_query());
    let mut chunks = Client::for_reading(common).await?.open(Method::GET, &route, Vec::new()).await?;
    let mut file = output.as_deref().map(PrivateFile::create).transpose()?;
    let mut stdout = std::io::stdout();
    let mut out: BufWriter<&mut dyn Write> = BufWriter::new(match &mut file {
        Some(file) => file.writer(),
        None => &mut stdout,
    });
    let mut trailer = Vec::new();
    while let Some(chunk) = chunks.try_next().await.map_err(|cause| format!("the export is not complete: {cause}"))? {
        let end = if trailer.is_empty() {
            chunk.iter().position(|&byte| byte == DAMAGE_TRAILER).unwrap_or(chunk.len())
        } else {
            0
        };
        out.write_all(&chunk[..end])?;
        trailer.extend(&chunk[end..]);
    }
    out.flush()?;
    drop(out);
    file.map(PrivateFile::finish).transpose()?;
    match trailer.split_first() {
        None => Ok(ExitCode::SUCCESS),
        Some((_, names)) => {
            Err(format!("these turns are damaged, and all others were exported:\n{}", String::from_utf8_lossy(names))
                .into())
        }
    }
}

pub async fn backup(common: &Common, target: &Path) -> Result {
    let Location::Directory(directory) = common.location()? else {
        return Err("back up PostgreSQL with pg_dump, or use `agent-steps export`".into());
    };
    store::backup(&directory, target).await?;
    println!("Backed up to {0}. To restore, serve with --data-dir {0}", target.display());
    Ok(ExitCode::SUCCESS)
}
