//! `agent-steps run`: a program behind a proxy of its own, which reports to the dashboard.

use std::{
    collections::BTreeMap, ffi::OsString, io::ErrorKind, path::Path, process::ExitCode, sync::Arc, time::Duration,
};

use formats::traffic::Reach;
use tokio::time::timeout;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{
    child,
    client::Client,
    flags::{Common, Run, Serve},
    listen::{ListenError, listen},
    outcome::Result,
    remote_host::RemoteHost,
    serve::{InUse, Serving, access},
    terminal::plain,
};
use crate::{
    agent::DEMO,
    proxy::{PrivatePort, Proxy, Settings, Upstream},
};

/// A dashboard that is slow holds up the program's start for no longer than this, and its end likewise.
const SLOW_DASHBOARD: Duration = Duration::from_secs(5);
/// At the end, one that cannot be reached has this long to come back.
const LAST_REPORT: Duration = Duration::from_secs(2);
/// Another `run` may be starting the server at this moment.
const ATTEMPTS_TO_SERVE: u32 = 20;
const LAUNCHERS: [&str; 14] =
    ["python", "node", "bun", "deno", "tsx", "npx", "uv", "uvx", "poetry", "run", "env", "sh", "bash", "ruby"];
const NO_CALLS: &str = "the program made no model call that reached the proxy. Check that it takes its base URL from OPENAI_BASE_URL, ANTHROPIC_BASE_URL or GOOGLE_GEMINI_BASE_URL, and that neither its code nor a .env file sets another. Azure, Bedrock and Vertex AI clients do not read these.";

fn say(words: &str) {
    anstream::eprintln!("agent-steps: {}", plain(words));
}

/// The script's name rather than its interpreter's, where there is one.
fn program_name(words: &[OsString]) -> String {
    let stem = |word: &OsString| Some(Path::new(word).file_stem()?.to_str()?.to_owned());
    let is_launcher = |name: &String| LAUNCHERS.contains(&name.trim_end_matches(|c: char| c.is_ascii_digit()));
    let is_name =
        |word: &&OsString| word.to_str().is_some_and(|it| !it.starts_with('-') && !it.contains([' ', '=', '\n', '(']));
    let script = words.iter().filter(is_name).filter_map(stem).find(|name| !is_launcher(name));
    script.or_else(|| stem(&words[0])).unwrap_or_else(|| "program".into())
}

pub async fn run(common: &Common, flags: Run) -> Result {
    let (client, serving) = find_or_serve(common).await?;
    let url = if let Client::Remote { url, .. } = &client { url.clone() } else { String::new() };
    let host = Arc::new(RemoteHost::new(client));
    let following = AbortOnDropHandle::new(tokio::spawn(host.clone().follow_breakpoints()));
    let mut contact = host.contact.subscribe();
    timeout(SLOW_DASHBOARD, contact.wait_for(Option::is_some)).await.ok();
    match &*contact.borrow() {
        Some(Err(problem)) if flags.step => return Err(format!("--step needs the dashboard: {problem}").into()),
        Some(Err(problem)) => say(&format!("{problem}. The program runs all the same, with no breakpoints.")),
        _ if serving.is_some() => say(&format!("watch at {url}/?follow=newest while the program lasts")),
        _ => say(&format!("watch at {url}/?follow=newest")),
    }

    let name = program_name(&flags.command);
    let settings = Settings {
        project: flags.project.or(Some(name.clone())),
        step_mode: flags.step,
        ..Settings::new(Reach::Process(name), DEMO)
    };
    let stop = CancellationToken::new();
    let proxy = Proxy::start(host.clone(), settings, stop.clone());
    let code = watch(&flags.command, &proxy, url).await?;

    drop(following);
    // The server may have been another `run`'s, which has ended. Its store is still there.
    if !deliver_the_rest(&proxy).await && common.url.is_none() && serving.is_none() {
        if let Ok(client) = Client::connect(common).await {
            host.move_to(client);
        }
        proxy.flush(SLOW_DASHBOARD).await;
    }
    if let Some((count, cause)) = proxy.loss() {
        say(&format!("{} not stored: {cause}", trace::format::count(count as u64, "update")));
    }
    stop.cancel();
    host.client().close().await;
    if let Some(serving) = serving {
        serving.stop().await;
        if proxy.has_seen_requests() {
            say("the dashboard has stopped. Start `agent-steps` to see the turns again.");
        }
    }
    Ok(ExitCode::from(code))
}

/// Returns false if some updates are left.
async fn deliver_the_rest(proxy: &Proxy) -> bool {
    proxy.flush(LAST_REPORT).await || !proxy.has_failed_to_deliver() && proxy.flush(SLOW_DASHBOARD - LAST_REPORT).await
}

/// Returns the program's exit code.
async fn watch(command: &[OsString], proxy: &Arc<Proxy>, url: String) -> Result<u8> {
    let port = PrivatePort::open(proxy.clone(), Upstream::of_program(&BTreeMap::new(), &BTreeMap::new())).await?;
    let mut variables = port.variables(&BTreeMap::new());
    variables.insert("AGENT_STEPS_URL".into(), url);
    let status = match child::run(command, variables).await {
        Ok(status) => status,
        Err(error) => {
            say(&format!("cannot start `{}`: {error}", command[0].display()));
            return Ok(if error.kind() == ErrorKind::NotFound { 127 } else { 126 });
        }
    };
    proxy.end_program(&format!("The program ended ({status}) before this call had a result.")).await;
    if !proxy.has_seen_requests() {
        say(NO_CALLS);
    }
    Ok(child::exit_code(status))
}

async fn find_or_serve(common: &Common) -> Result<(Client, Option<Serving>)> {
    let mut attempt = 1;
    loop {
        match try_to_find_or_serve(common).await {
            Err(error) if attempt < ATTEMPTS_TO_SERVE && error.is::<InUse>() => attempt += 1,
            outcome => return outcome,
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

async fn try_to_find_or_serve(common: &Common) -> Result<(Client, Option<Serving>)> {
    // A port alone names a server whether or not one is there.
    let is_by_port = common.port.is_some() && common.data_dir.is_none() && common.database_url.is_none();
    let found = match Client::running_server(common).await? {
        Some(client) if common.url.is_some() || !is_by_port => return Ok((client, None)),
        found => found,
    };
    let flags = Serve::default();
    let access = match (access(&flags), found) {
        (Err(_), Some(client)) => return Ok((client, None)),
        (access, _) => access?,
    };
    let listeners = match listen(common, &access).await {
        Err(ListenError::InUse(_)) if common.port.is_none() => {
            listen(&Common { port: Some(0), ..common.clone() }, &access).await?
        }
        Err(_) if let Some(port) = common.port => {
            return Ok((Client::at(&format!("http://{}:{port}", common.host))?, None));
        }
        listeners => listeners?,
    };
    let serving = Serving::start(common, &flags, access, listeners).await?;
    Ok((Client::at(&serving.url)?, Some(serving)))
}
