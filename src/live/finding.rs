//! Finding turns, and steps within one, and adding turns up.

use std::{collections::HashMap, time::Duration};

use formats::rules::Identity;
use parking_lot::Mutex;
use trace::{
    Labels, ScanProgress, Time, TurnFilter, TurnPage,
    commands::Hit,
    format,
    insights::{Insights, Tally},
    outline::{Item, Outline},
    search_box,
};

use super::{Live, View, now};
use crate::store::{Listing, StoreError, passages_in};

type Result<T> = std::result::Result<T, StoreError>;

/// The caller's project, and the name that it gave.
pub type JobName = (Option<String>, String);

/// How far each search that was given a `job` name has come.
#[derive(Default)]
pub(super) struct Scans(Mutex<HashMap<JobName, ScanProgress>>);

/// Forgets a search's progress when it ends, however it does.
struct Job<'a> {
    scans: &'a Scans,
    name: Option<JobName>,
}

impl Job<'_> {
    fn report(&self, progress: ScanProgress) {
        if let Some(name) = &self.name {
            self.scans.0.lock().insert(name.clone(), progress);
        }
    }
}

impl Drop for Job<'_> {
    fn drop(&mut self) {
        if let Some(name) = &self.name {
            self.scans.0.lock().remove(name);
        }
    }
}

impl Live {
    fn job(&self, name: Option<&str>) -> Job<'_> {
        Job { scans: &self.scans, name: name.map(|name| (self.caller.project.clone(), name.into())) }
    }

    /// Without their total.
    pub async fn turns(&self, filter: &TurnFilter) -> Result<TurnPage> {
        self.list(filter, Listing::PageOnly).await
    }

    /// Dropping the future ends the search.
    pub async fn counted_turns(&self, filter: &TurnFilter, job: Option<&str>) -> Result<TurnPage> {
        let job = self.job(job);
        self.list(filter, Listing::WithTotal(&|progress| job.report(progress))).await
    }

    async fn list(&self, filter: &TurnFilter, listing: Listing<'_>) -> Result<TurnPage> {
        let mut warnings = filter.warnings();
        if filter.needs_index() {
            warnings.extend(self.catch_up_for_query().await);
        }
        let page = self.store.turns(&self.as_stored(filter), listing).await?;
        warnings.extend(page.damaged.iter().map(|name| format!("A damaged turn is left out: {name}.")));
        Ok(TurnPage { warnings, ..page })
    }

    pub fn scan_progress(&self, job: &str) -> Option<ScanProgress> {
        self.scans.0.lock().get(&(self.caller.project.clone(), job.into())).copied()
    }

    fn as_stored(&self, filter: &TurnFilter) -> TurnFilter {
        let aliases = |identity, id: &Option<String>| id.iter().flat_map(|id| self.aliases(identity, id)).collect();
        TurnFilter {
            conversation_aliases: aliases(Identity::Conversation, &filter.conversation),
            user_aliases: aliases(Identity::User, &filter.user),
            ..filter.clone()
        }
    }

    /// An index that is far behind, or cannot be written, still answers for what it has. The warning says so.
    pub(super) async fn catch_up_for_query(&self) -> Option<String> {
        const PATIENCE: Duration = Duration::from_secs(3);
        let live = self.as_owner();
        // Its own task, so that a query which gives up does not throw a pass away half done.
        let catching_up = tokio::spawn(async move { live.catch_up().await });
        if let Ok(Ok(Ok(()))) = tokio::time::timeout(PATIENCE, catching_up).await {
            return None;
        }
        let behind = self.store.unindexed_turns().await.ok().filter(|&count| count > 0)?;
        // The count is of all projects.
        let turns =
            if self.caller.project.is_none() { format::count(behind, "turn") } else { "the newest turns".into() };
        Some(format!("The index has yet to take in {turns}, so some may be missing here."))
    }

    /// Forks are left out unless the filter asks for them.
    pub async fn insights(&self, filter: &TurnFilter, how: Summing<'_>) -> Result<Insights> {
        let mut warnings = filter.warnings();
        warnings.extend(self.catch_up_for_query().await);
        let names_turns = filter.turn.is_some() || filter.conversation.is_some() || !filter.ids.is_empty();
        let filter = TurnFilter {
            sort: None,
            limit: None,
            cursor: None,
            forks: filter.forks.or(Some(names_turns)),
            ..self.as_stored(filter)
        };
        let start = |times: Option<(Time, Time)>| {
            let (oldest, newest) = times.unwrap_or((now(), now()));
            let end = if filter.from.is_some() { newest.max(now()) } else { newest };
            let to = filter.to.unwrap_or(Time::from_micros(end.micros() + 1));
            Tally::new(filter.from.unwrap_or(oldest), to, how.utc_offset_minutes, how.group_by.map(Into::into))
        };
        let job = self.job(how.job);
        let mut insights = self.store.tally(&filter, &|progress| job.report(progress), start).await?.finish();
        insights.warnings.splice(0..0, warnings);
        Ok(insights)
    }

    pub async fn labels(&self) -> Result<Labels> {
        self.catch_up_for_query().await;
        self.store.labels().await
    }

    /// The steps that hold what was typed into a search box, in start order.
    pub async fn find_in_turn(&self, id: &str, typed: &str) -> Result<Vec<Hit>> {
        let (turn, spans) = self.whole(id, View::Shown).await?.unwrap_or_default();
        let filters = search_box::to_filters(typed);
        let outline = Outline::of(&turn, &spans.iter().map(|detail| &detail.span).collect::<Vec<_>>());
        let mut hits = Vec::new();
        for (at, trace::SpanDetail { span, payload }) in spans.iter().enumerate() {
            let iteration = outline.iteration(Item::Iteration(at)).map(|it| format!("Iteration {}", it.number));
            let kind = Some(span.kind.label()).filter(|kind| !span.name.starts_with(kind));
            let parts = [
                iteration.as_deref(),
                kind,
                Some(&span.name),
                span.model.as_deref().filter(|it| *it != span.name),
                span.note.as_deref(),
            ];
            let title = parts.into_iter().flatten().collect::<Vec<_>>().join(" ");
            hits.extend(
                passages_in(span, payload, &title, &filters).map(|passages| Hit { span_id: span.id.clone(), passages }),
            );
        }
        Ok(hits)
    }
}

#[derive(Clone, Copy, Default)]
pub struct Summing<'a> {
    pub utc_offset_minutes: i64,
    pub group_by: Option<&'a str>,
    /// A name to follow its progress by.
    pub job: Option<&'a str>,
}
