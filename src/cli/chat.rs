//! `agent-steps chat`: a conversation in the terminal, with its steps as they happen.

use std::{
    collections::HashMap,
    io::{IsTerminal, Write},
    process::ExitCode,
};

use axum::http::Method;
use eventsource_stream::Eventsource;
use futures::TryStreamExt;
use tokio::io::{AsyncBufReadExt, BufReader, Lines, Stdin};
use trace::{
    Delta, Kind, Span, SpanDetail, Status, Turn, TurnDetail, Verdict,
    commands::{Decide, SendMessage},
    links,
};

use super::{
    Result,
    client::Client,
    flags::{Chat, Common},
    serve::stop_signal,
    terminal::{self, BOLD, DIM, plain},
};

struct Session {
    client: Client,
    flags: Chat,
    conversation_id: String,
    debug: Option<u8>,
    input: Lines<BufReader<Stdin>>,
}

pub async fn chat(common: &Common, mut flags: Chat) -> Result {
    let client = Client::connect(common).await?;
    if let Client::InProcess { app, .. } = &client {
        app.agents.supervise(false);
    } else if common.config.is_some() || common.model.is_some() {
        eprintln!("A server is running, so its configuration and model apply. To use others, give another --data-dir.");
    }
    let conversation_id = flags.conversation.take().unwrap_or_else(|| uuid::Uuid::new_v4().simple().to_string());
    let input = BufReader::new(tokio::io::stdin()).lines();
    let mut session =
        Session { client, flags, conversation_id, debug: Some(common.debug).filter(|&level| level > 0), input };
    let outcome = session.talk().await;
    session.client.close().await;
    outcome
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
            () = stop_signal(std::io::stdin().is_terminal())? => Ok(None),
        }
    }

    async fn turn(&mut self, text: String) -> Result<Status> {
        let route = format!(
            "/api/v1/events?conversation={}&content_only={}",
            links::encode(&self.conversation_id),
            self.flags.content_only
        );
        let mut events = self.client.open(Method::GET, &route, Vec::new()).await?.eventsource();
        let (agent, user_id) = (self.flags.agent.clone(), self.flags.user.clone());
        let message = SendMessage { text, agent, user_id, step_mode: self.flags.step, debug: self.debug };
        let started =
            self.client.post(&format!("{}/messages", links::conversation(&self.conversation_id)), &message).await?;
        let path = links::turn(&serde_json::from_str::<Turn>(&started)?.id);
        let mut printer = Printer::default();
        loop {
            let event = tokio::select! {
                event = events.try_next() => event.ok().flatten().ok_or("the connection to the server was lost")?,
                () = stop_signal(std::io::stdin().is_terminal())? => {
                    self.client.post(&format!("{path}/cancel"), &()).await?;
                    continue;
                }
            };
            match event.event.as_str() {
                "span" if !self.flags.json => printer.span(serde_json::from_str(&event.data)?)?,
                "delta" if !self.flags.json => printer.delta(serde_json::from_str(&event.data)?)?,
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
        let prompt = format!(
            "Run {}? [y]es, new arguments as JSON, or a reason to reject: ",
            terminal::one_line(&span.name, 60)
        );
        while std::io::stdin().is_terminal()
            && let Some(answer) = self.ask(&prompt).await?
        {
            let choice = match answer.trim() {
                "" => continue,
                yes if matches!(yes.to_lowercase().as_str(), "y" | "yes") => {
                    Ok(Decide { decision: Verdict::Approve, input: None, output: None, reason: None })
                }
                json if json.starts_with('{') => serde_json::from_str(json).map(|input| Decide {
                    decision: Verdict::Approve,
                    input,
                    output: None,
                    reason: None,
                }),
                reason => {
                    Ok(Decide { decision: Verdict::Reject, input: None, output: None, reason: Some(reason.into()) })
                }
            };
            match async {
                self.client.post(&format!("{}/decision", links::span(&span.turn_id, &span.id)), &choice?).await
            }
            .await
            {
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

#[derive(Default)]
struct Printer {
    /// Each span's last status, depth, and whether it is within a team member.
    seen: HashMap<String, (Status, usize, bool)>,
    /// The message being written, and its text so far.
    writing: Option<(String, String)>,
    last_text: String,
}

impl Printer {
    fn end_text(&mut self) -> Result<()> {
        if let Some((_, text)) = self.writing.take() {
            self.last_text = text;
            writeln!(std::io::stdout())?;
        }
        Ok(())
    }

    fn span(&mut self, span: Span) -> Result<()> {
        let parent = span.parent_id.as_ref().and_then(|id| self.seen.get(id)).copied();
        let (depth, in_member) =
            parent.map_or((0, false), |(_, depth, in_member)| (depth + 1, in_member || span.is_member()));
        let before = self.seen.insert(span.id.clone(), (span.status, depth, in_member)).map(|seen| seen.0);
        let was_streamed = span.kind == Kind::Message && before.is_some() && !in_member;
        let text = match span.kind {
            _ if depth == 0 || before == Some(span.status) || was_streamed => return Ok(()),
            Kind::Iteration if before.is_none() => format!("{DIM}{}{DIM:#}", terminal::one_line(&span.name, 60)),
            Kind::Iteration => return Ok(()),
            Kind::Llm | Kind::Message | Kind::Reasoning if span.status == Status::Running => return Ok(()),
            _ => terminal::span_line(&span),
        };
        self.end_text()?;
        Ok(writeln!(anstream::stdout(), "{}{text}", "  ".repeat(depth - 1))?)
    }

    fn delta(&mut self, delta: Delta) -> Result<()> {
        if delta.kind != Kind::Message || self.seen.get(&delta.span_id).is_some_and(|seen| seen.2) {
            return Ok(());
        }
        if self.writing.as_ref().is_some_and(|(id, _)| *id != delta.span_id) {
            self.end_text()?;
        }
        self.writing.get_or_insert_with(|| (delta.span_id, String::new())).1.push_str(&delta.text);
        write!(std::io::stdout(), "{}", plain(&delta.text))?;
        Ok(std::io::stdout().flush()?)
    }

    fn finish(&mut self, turn: &Turn, content_only: bool) -> Result<()> {
        self.end_text()?;
        if let Some(answer) = turn.final_text.as_ref().filter(|_| self.last_text.is_empty()) {
            writeln!(std::io::stdout(), "{}", plain(answer))?;
        }
        turn.error.iter().for_each(|error| eprintln!("error: {}", plain(error)));
        if !content_only {
            writeln!(anstream::stdout(), "{}", terminal::total_line(turn))?;
        }
        Ok(())
    }
}
