//! `agent-steps chat`: a conversation in the terminal, with its steps as they happen.

use std::{
    io::{IsTerminal, Write},
    process::ExitCode,
};

use axum::http::Method;
use eventsource_stream::Eventsource;
use futures::TryStreamExt;
use tokio::io::{AsyncBufReadExt, BufReader, Lines, Stdin};
use trace::{
    GivenOutput, Origin, Pause, SpanDetail, Status, Turn, TurnDetail, Verdict,
    commands::{Decide, Roster, SendMessage},
    links,
};

use super::{
    client::Client,
    flags::{Chat, Common},
    open::source,
    outcome::Result,
    printer::Printer,
    signal::{HangUp, StopSignals},
    terminal::{self, BOLD, plain},
};
use crate::agent::Charge;

struct Session {
    client: Client,
    flags: Chat,
    conversation_id: String,
    debug: Option<u8>,
    input: Lines<BufReader<Stdin>>,
    stop: StopSignals,
}

pub async fn chat(common: &Common, mut flags: Chat) -> Result {
    let client = Client::connect(common).await?;
    if let Client::InProcess { app, .. } = &client {
        app.agents.supervise(Charge::OwnRuns);
    } else {
        check_same_configuration(&client, common).await?;
    }
    let conversation_id = flags.conversation.take().unwrap_or_else(|| uuid::Uuid::new_v4().simple().to_string());
    let input = BufReader::new(tokio::io::stdin()).lines();
    let debug = Some(common.debug).filter(|&level| level > 0);
    let stop = StopSignals::listen(HangUp::at_terminal())?;
    let mut session = Session { client, flags, conversation_id, debug, input, stop };
    let outcome = session.talk().await;
    session.client.close().await;
    outcome
}

/// A running server's agents and tools would stand in for this folder's, which may ask for approval where those do not.
async fn check_same_configuration(client: &Client, common: &Common) -> Result<()> {
    let was_named = common.url.is_some() || common.port.is_some();
    if let Some(ours) = source(common).file().filter(|_| !was_named) {
        let theirs = client.get_json::<Roster>("/api/v1/agents").await?.config_file;
        if theirs.as_deref().map(std::path::Path::new) != Some(&ours) {
            let theirs = theirs.unwrap_or_else(|| "the demo agents".into());
            let advice = "Stop it, give another --data-dir, or name it with --url";
            return Err(format!("the running server uses {theirs}, not {}. {advice}.", ours.display()).into());
        }
    }
    if common.model.is_some() || was_named && common.config.is_some() {
        eprintln!("A server is running, so its configuration and model apply. To use others, give another --data-dir.");
    }
    Ok(())
}

/// What a line typed at the prompt decides.
fn choice(line: &str, pause: &Pause) -> serde_json::Result<Decide> {
    Ok(if ["y", "yes"].contains(&line.to_lowercase().as_str()) {
        Decide::from(Verdict::Approve)
    } else if line.starts_with('{') {
        Decide { input: Some(serde_json::from_str(line)?), ..Decide::from(Verdict::Approve) }
    } else if let Some(result) = line.strip_prefix('=').map(str::trim) {
        let output = serde_json::from_str(result).unwrap_or_else(|_| result.into());
        Decide {
            output: Some(output).filter(|_| !(pause.reusable && result.is_empty())),
            ..Decide::from(Verdict::Answer)
        }
    } else {
        Decide { reason: Some(line.into()), ..Decide::from(Verdict::Reject) }
    })
}

fn prompt(tool: &str, pause: &Pause) -> String {
    let ways = [
        (pause.output != GivenOutput::Required, "[y]es"),
        (pause.editable, "new arguments as JSON"),
        (pause.output != GivenOutput::Refused, "=RESULT to give its result"),
        (pause.reusable, "= to reuse the earlier one"),
    ];
    let ways: Vec<&str> = ways.into_iter().filter(|(is_open, _)| *is_open).map(|(_, way)| way).collect();
    format!("Run {}? {}, or a reason to reject: ", terminal::one_line(tool, 60), ways.join(", "))
}

impl Session {
    async fn talk(&mut self) -> Result {
        let code =
            |status| if matches!(status, Status::Ok | Status::Paused) { ExitCode::SUCCESS } else { ExitCode::FAILURE };
        if let Some(message) = self.flags.message.take() {
            return self.turn(message).await.map(code);
        }
        let mut last = Status::Ok;
        while last != Status::Paused
            && let Some(line) = self.ask("› ").await?
        {
            if !line.trim().is_empty() {
                last = self.turn(line).await?;
            }
        }
        Ok(code(last))
    }

    /// `None` at the end of the input, or on Ctrl-C.
    async fn ask(&mut self, prompt: &str) -> Result<Option<String>> {
        if std::io::stdin().is_terminal() {
            anstream::eprint!("{BOLD}{prompt}{BOLD:#}");
        }
        tokio::select! {
            line = self.input.next_line() => Ok(line?),
            () = self.stop.next() => Ok(None),
        }
    }

    async fn turn(&mut self, text: String) -> Result<Status> {
        let route = format!(
            "/api/v1/events?conversation={}&content_only={}",
            links::encode(&self.conversation_id),
            self.flags.content_only
        );
        let mut events = tokio::select! {
            stream = self.client.open(Method::GET, &route, Vec::new()) => stream?.eventsource(),
            () = self.stop.next() => return Ok(Status::Cancelled),
        };
        let (agent, user_id) = (self.flags.agent.clone(), self.flags.user.clone());
        let message =
            SendMessage { text, agent, user_id, step_mode: self.flags.step, debug: self.debug, images: Vec::new() };
        let started =
            self.client.post(&format!("{}/messages", links::conversation(&self.conversation_id)), &message).await?;
        let started: Turn = serde_json::from_str(&started)?;
        let path = links::turn(&started.id);
        // A program's answer is its output, which need not be what its model wrote.
        let shows_text = !self.flags.json && started.origin != Origin::Program;
        let shows_steps = shows_text || !self.flags.json && !self.flags.content_only;
        let mut printer = Printer::default();
        loop {
            let event = tokio::select! {
                event = events.try_next() => event.ok().flatten().ok_or("the connection to the server was lost")?,
                () = self.stop.next() => {
                    self.client.post(&format!("{path}/cancel"), &()).await?;
                    continue;
                }
            };
            match event.event.as_str() {
                "span" if shows_steps => printer.span(serde_json::from_str(&event.data)?)?,
                "delta" if shows_text => printer.delta(serde_json::from_str(&event.data)?)?,
                "turn" if serde_json::from_str::<Turn>(&event.data)?.status == Status::Running => {}
                "turn" | "reset" => {
                    let json = self.client.get(&path).await?;
                    let detail = TurnDetail::from_json(&json)?;
                    if detail.turn.status == Status::Running
                        || detail.turn.status == Status::Paused && self.decide(&detail).await?
                    {
                        continue;
                    }
                    match self.flags.json {
                        true => writeln!(std::io::stdout(), "{json}")?,
                        false => printer.finish(&detail.turn, self.flags.content_only)?,
                    }
                    return Ok(detail.turn.status);
                }
                _ => {}
            }
        }
    }

    /// Returns false if there is nobody to ask.
    async fn decide(&mut self, detail: &TurnDetail) -> Result<bool> {
        let Some(span) = detail.spans.iter().find(|span| span.awaits_decision(&detail.spans)) else { return Ok(true) };
        if std::io::stdin().is_terminal() {
            // The tree shows only their start, and `--content-only` none of them.
            let whole = SpanDetail::from_json(&self.client.get(&links::span(&span.turn_id, &span.id)).await?)?;
            eprintln!("{}", plain(&format!("{:#}", whole.payload.input.unwrap_or_default())));
        }
        let pause = span.pause.as_deref().cloned().unwrap_or_default();
        if let Some(reason) = &pause.reason {
            eprintln!("{}", plain(reason));
        }
        let route = format!("{}/decision", links::span(&span.turn_id, &span.id));
        while std::io::stdin().is_terminal()
            && let Some(line) = self.ask(&prompt(&span.name, &pause)).await?
        {
            if line.trim().is_empty() {
                continue;
            }
            let decide = async { self.client.post(&route, &choice(line.trim(), &pause)?).await };
            match decide.await {
                Ok(_) => return Ok(true),
                Err(error) => eprintln!("{}", plain(&error.to_string())),
            }
        }
        let server = if let Client::Remote { url, .. } = &self.client { url.as_str() } else { "" };
        eprintln!(
            "The turn is paused. Decide in the dashboard, at {server}/?conversation={}",
            links::encode(&self.conversation_id)
        );
        Ok(false)
    }
}
