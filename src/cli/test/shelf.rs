//! Where runs are kept: in the server or the data directory that `chat` would use.

use axum::http::Method;
use futures::TryStreamExt;
use trace::{
    TurnFilter,
    evals::{Attempt, Run, RunRecord},
    links,
};

use crate::{
    archive::{self, Format, OnDamage},
    cli::{
        client::{Client, collect},
        flags::{Common, Test},
        outcome::Result,
    },
    evals::check_label,
    live::Live,
};

pub struct Shelf(Client);

impl Shelf {
    /// `None` if the flags ask for neither a label nor a baseline, and so no store is touched.
    pub async fn open(common: &Common, flags: &Test) -> Result<Option<Self>> {
        Ok(match (&flags.label, &flags.baseline) {
            (Some(label), _) => {
                check_label(label)?;
                Some(Self(Client::connect(common).await?))
            }
            (None, Some(_)) => Some(Self(Client::for_reading(common).await?)),
            (None, None) => None,
        })
    }

    pub async fn baseline(&self, label: &str) -> Result<Run> {
        self.0.get_json(&format!("/cli/baselines/{}", links::encode(label))).await
    }

    pub async fn begin(&self, record: &RunRecord) -> Result<()> {
        self.0.post("/cli/runs", record).await.map(drop)
    }

    /// Its turn is copied out of `scratch`, where it ran.
    pub async fn add(&self, run_id: &str, attempt: &Attempt, scratch: &std::sync::Arc<Live>) -> Result<()> {
        if let Some(id) = &attempt.turn_id {
            let file = archive::export(scratch.clone(), Format::Jsonl, TurnFilter::of_turn(id), OnDamage::BreakOff)
                .await?
                .try_concat()
                .await?;
            collect(self.0.open(Method::POST, "/api/v1/import", file).await?).await?;
        }
        self.0.post(&format!("/cli/runs/{run_id}/attempts"), attempt).await.map(drop)
    }

    /// Of the Evals page, if a server is running.
    pub fn link(&self, run_id: &str) -> Option<String> {
        Some(self.0.url()).filter(|url| !url.is_empty()).map(|url| format!("{url}/evals?run={run_id}"))
    }

    pub async fn close(&self) {
        self.0.close().await;
    }
}
