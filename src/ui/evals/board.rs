//! The runs that the page shows, loaded again while they fill in.

use std::{collections::HashMap, sync::Arc, time::Duration};

use trace::{
    TurnPage,
    evals::{Run, RunList},
    links,
};

use crate::{
    calls::CallError,
    ui::{api, query::href},
};

pub const PACE: Duration = Duration::from_secs(1);
/// Beside the chosen run and its baseline.
const OTHER_COLUMNS: usize = 4;
const IDS_IN_REQUEST: usize = 100;

#[derive(Clone, Default, PartialEq)]
pub struct Board {
    /// All of them, newest first and without their cases.
    pub runs: Vec<Run>,
    /// The chosen run, then its baseline, then the newest others that share a case with it.
    pub columns: Vec<Arc<Run>>,
    pub baseline: Option<Arc<Run>>,
    /// Of the cases that are named after a turn.
    pub titles: HashMap<String, String>,
}

/// Remembers what it has read, since a run changes only by growing.
#[derive(Default)]
pub struct Loader {
    read: HashMap<String, Arc<Run>>,
    titles: HashMap<String, String>,
}

/// By its id, or as the newest of its label.
fn named<'a>(runs: &'a [Run], name: &str) -> api::Result<&'a Run> {
    let run =
        runs.iter().find(|run| run.id == name).or_else(|| runs.iter().find(|run| run.label.as_deref() == Some(name)));
    run.ok_or_else(|| CallError::Refused(format!("There is no run {name} among the newest 200.")))
}

impl Loader {
    pub async fn load(&mut self, run: Option<&str>, baseline: Option<&str>) -> api::Result<Board> {
        let runs = api::get::<RunList>("/api/v1/evals").await?.runs;
        let chosen = match run {
            Some(name) => named(&runs, name)?,
            None if runs.is_empty() => return Ok(Board::default()),
            None => &runs[0],
        };
        let own_baseline = runs.iter().find(|run| Some(&run.id) == chosen.baseline.as_ref());
        let baseline =
            baseline.map(|name| named(&runs, name)).transpose()?.or(own_baseline).filter(|it| it.id != chosen.id);
        let others = runs.iter().filter(|run| run.id != chosen.id && Some(*run) != baseline).take(OTHER_COLUMNS);
        let mut columns = Vec::new();
        for run in [chosen].into_iter().chain(baseline).chain(others) {
            columns.push(self.whole(run, baseline).await?);
        }
        let first = columns[0].clone();
        let baseline = baseline.map(|_| columns[1].clone());
        columns.retain(|run| {
            Some(run) == baseline.as_ref()
                || run.id == first.id
                || run.cases.iter().any(|case| first.case(&case.name).is_some())
        });
        self.find_titles(&first).await?;
        Ok(Board { runs, columns, baseline, titles: self.titles.clone() })
    }

    async fn whole(&mut self, listed: &Run, baseline: Option<&Run>) -> api::Result<Arc<Run>> {
        if let Some(known) = self.read.get(&listed.id).filter(|known| known.runs == listed.runs) {
            return Ok(known.clone());
        }
        let against = baseline.filter(|it| it.finished && it.id != listed.id).map_or("", |it| it.id.as_str());
        let run: Arc<Run> = Arc::new(
            api::get(&href(&format!("/api/v1/evals/{}", links::encode(&listed.id)), &[("baseline", against)])).await?,
        );
        self.read.insert(listed.id.clone(), run.clone());
        Ok(run)
    }

    async fn find_titles(&mut self, run: &Run) -> api::Result<()> {
        let ids: Vec<_> = run
            .cases
            .iter()
            .map(|case| ("id", case.name.as_str()))
            .filter(|(_, name)| !self.titles.contains_key(*name))
            .collect();
        for some in ids.chunks(IDS_IN_REQUEST) {
            let page: TurnPage = api::get(&format!("{}&limit={IDS_IN_REQUEST}", href("/api/v1/turns", some))).await?;
            self.titles.extend(some.iter().map(|&(_, name)| (name.into(), name.into())));
            self.titles.extend(page.turns.iter().map(|turn| (turn.id.clone(), trace::shorten(turn.title(), 160))));
        }
        Ok(())
    }
}
