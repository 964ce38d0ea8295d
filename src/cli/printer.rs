//! Prints a turn's steps and its answer as they happen.

use std::{collections::HashMap, io::Write};

use trace::{Delta, Kind, Span, Status, Turn};

use super::{
    outcome::Result,
    terminal::{self, DIM, plain},
};

#[derive(Default)]
pub struct Printer {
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

    pub fn span(&mut self, span: Span) -> Result<()> {
        let parent = span.parent_id.as_ref().and_then(|id| self.seen.get(id)).copied();
        let (depth, in_member) =
            parent.map_or((0, false), |(_, depth, in_member)| (depth + 1, in_member || span.is_member()));
        let before = self.seen.insert(span.id.clone(), (span.status, depth, in_member)).map(|seen| seen.0);
        let was_streamed = span.kind == Kind::Message && before.is_some() && !in_member;
        let text = match span.kind {
            _ if depth == 0 || span.folded || before == Some(span.status) || was_streamed => return Ok(()),
            Kind::Iteration if before.is_none() => format!("{DIM}{}{DIM:#}", terminal::one_line(&span.name, 60)),
            Kind::Iteration => return Ok(()),
            Kind::Llm | Kind::Message | Kind::Reasoning if span.status == Status::Running => return Ok(()),
            _ => terminal::span_line(&span),
        };
        self.end_text()?;
        Ok(writeln!(anstream::stdout(), "{}{text}", "  ".repeat(depth - 1))?)
    }

    pub fn delta(&mut self, delta: Delta) -> Result<()> {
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

    pub fn finish(&mut self, turn: &Turn, content_only: bool) -> Result<()> {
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
