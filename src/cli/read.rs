//! `agent-steps traces` and `agent-steps show`.

use std::{io::Write, process::ExitCode};

use trace::{TurnDetail, TurnPage, links};

use super::{
    client::Client,
    flags::{Common, Filters},
    outcome::Result,
    terminal::{self, BOLD, DIM},
};

pub async fn traces(common: &Common, filters: Filters, json: bool) -> Result {
    let query = filters.parse()?.to_query();
    let text = Client::for_reading(common).await?.get(&format!("/api/v1/turns?{query}")).await?;
    let mut out = anstream::stdout().lock();
    if json {
        writeln!(out, "{text}")?;
        return Ok(ExitCode::SUCCESS);
    }
    let page: TurnPage = serde_json::from_str(&text)?;
    for turn in &page.turns {
        writeln!(out, "{}", terminal::turn_line(turn))?;
        if let Some(snippet) = turn.snippet.as_deref().filter(|&snippet| snippet != turn.title()) {
            writeln!(out, "    {DIM}{}{DIM:#}", terminal::one_line(snippet, 160))?;
        }
    }
    page.warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
    match page.next_cursor {
        Some(cursor) => eprintln!("There are more: add --cursor={cursor}"),
        None if page.turns.is_empty() && query.is_empty() => {
            eprintln!("No turns yet. Try: agent-steps chat \"Help me with order #123\"")
        }
        None if page.turns.is_empty() => eprintln!("No turn matches. Try fewer words or filters."),
        None => {}
    }
    Ok(ExitCode::SUCCESS)
}

pub async fn show(common: &Common, turn_id: &str, json: bool, raw: bool) -> Result {
    let text = Client::for_reading(common).await?.get(&links::turn(turn_id)).await?;
    let mut out = anstream::stdout().lock();
    if json {
        writeln!(out, "{text}")?;
        return Ok(ExitCode::SUCCESS);
    }
    let detail = TurnDetail::from_json(&text)?;
    writeln!(out, "{BOLD}{}{BOLD:#}", terminal::plain(detail.turn.title()))?;
    for line in terminal::tree(&detail, raw, false) {
        writeln!(out, "{line}")?;
    }
    if let Some(answer) = &detail.turn.final_text {
        writeln!(out, "\n{}\n", terminal::plain(answer))?;
    }
    for score in &detail.turn.scores {
        let parts = [Some(score.name.clone()), score.value_text(), score.comment.clone()];
        writeln!(out, "Score {}", terminal::plain(&parts.into_iter().flatten().collect::<Vec<_>>().join(": ")))?;
    }
    writeln!(out, "{}", terminal::total_line(&detail.turn))?;
    Ok(ExitCode::SUCCESS)
}
