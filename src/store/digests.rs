//! Reading the turns' digests, for Insights and for suggesting filters.

use trace::{
    Labels, Time, TurnFilter,
    insights::{Digest, Tally},
};

use super::{
    Key, Result, Store, StoreError,
    conditions::Conditions,
    db::{Connection, Row, sql},
};

const LABEL_TURNS: i64 = 2_000;
const DIGESTS_AT_ONCE: i64 = 2_048;

impl Store {
    /// The starts of the oldest and the newest turn.
    pub async fn time_range(&self) -> Result<Option<(Time, Time)>> {
        let query = sql!("SELECT (SELECT MIN(started_at) FROM turns), (SELECT MAX(started_at) FROM turns)");
        let Some(row) = self.db.rows(query).await?.pop() else { return Ok(None) };
        let time = |column| Ok::<_, StoreError>(row.get::<Option<i64>>(column)?.map(Time::from_micros));
        Ok(time(0)?.zip(time(1)?))
    }

    /// Adds every turn that the filter matches.
    pub async fn tally(&self, filter: &TurnFilter, tally: &mut Tally) -> Result<()> {
        let (from, to) = (filter.from.unwrap_or_default(), filter.to.unwrap_or(Time::from_micros(i64::MAX)));
        let mut db = self.db.reader().await?;
        if *filter == (TurnFilter { from: filter.from, to: filter.to, ..TurnFilter::default() }) {
            return tally_in_bulk(&mut db, from, to, tally).await;
        }
        let query = sql!("SELECT d.body FROM digests d JOIN turns t ON t.key = d.turn_key WHERE t.listed = 1")
            .and(Conditions::of(&mut db, filter).await?.sql(Key(0)));
        let add = |row: Row| {
            tally.add(postcard::from_bytes(row.get(0)?)?);
            Ok(())
        };
        db.each(query, add).await
    }

    pub async fn labels(&self) -> Result<Labels> {
        let recent = "SELECT t.project, t.environment, t.user_id, d.body FROM turns t
            JOIN digests d ON d.turn_key = t.key ORDER BY t.key DESC LIMIT ?";
        let mut labels = Labels::default();
        for row in self.db.rows(sql!(recent, LABEL_TURNS)).await? {
            labels.project.extend(row.get::<Option<String>>(0)?);
            labels.environment.extend(row.get::<Option<String>>(1)?);
            labels.user.extend(row.get::<Option<String>>(2)?);
            let Digest { agents, models, tools, .. } = postcard::from_bytes(row.get(3)?)?;
            for (names, parts) in [(&mut labels.agent, agents), (&mut labels.model, models), (&mut labels.tool, tools)]
            {
                names.extend(parts.into_iter().map(|part| part.name));
            }
        }
        Ok(labels)
    }
}

/// Fetches the digests joined end to end, since a row costs far more to pass on than to add up.
async fn tally_in_bulk(db: &mut Connection, from: Time, to: Time, tally: &mut Tally) -> Result<()> {
    let query = "SELECT MAX(turn_key), string_agg(body, '') FROM (SELECT turn_key, body FROM digests
        WHERE turn_key > ? AND started_at >= ? AND started_at < ? ORDER BY turn_key LIMIT ?) AS batch";
    let mut last_key = 0;
    while let Some(row) = db.rows(sql!(query, last_key, from, to, DIGESTS_AT_ONCE)).await?.pop()
        && let Some(key) = row.get::<Option<i64>>(0)?
    {
        let mut bytes: &[u8] = row.get(1)?;
        while !bytes.is_empty() {
            let (digest, rest) = postcard::take_from_bytes(bytes)?;
            tally.add(digest);
            bytes = rest;
        }
        last_key = key;
    }
    Ok(())
}
