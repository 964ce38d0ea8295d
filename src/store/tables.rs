//! A struct for each table's rows. A field's name is its column's.

use trace::Time;

use super::{
    codec::Key,
    db::{Arg, Table},
};

macro_rules! tables {
    ($($table:ident: $row:ident { $($column:ident: $type:ty,)* })*) => {$(
        pub struct $row {
            $(pub $column: $type,)*
        }

        impl Table for $row {
            const NAME: &'static str = stringify!($table);
            const COLUMNS: &'static [&'static str] = &[$(stringify!($column)),*];

            fn into_args(self) -> Vec<Arg> {
                vec![$(self.$column.into()),*]
            }
        }
    )*};
}

tables! {
    turns: TurnRecord {
        key: Key,
        id: String,
        project: Option<String>,
        environment: Option<String>,
        conversation_id: Option<String>,
        user_id: Option<String>,
        forked_from: Option<String>,
        test_run: Option<String>,
        status: &'static str,
        error_count: i64,
        span_count: i64,
        listed: bool,
        started_at: Time,
        duration_us: i64,
        cost_nano_usd: i64,
        heard_at: Time,
        silent_at: Option<Time>,
        body: Vec<u8>,
    }
    spans: SpanRecord {
        key: i64,
        id: String,
        body: Vec<u8>,
    }
    unindexed: UnindexedRecord {
        turn_key: Key,
        since: i64,
        revision: i64,
        queued_at: Time,
    }
    digests: DigestRecord {
        turn_key: Key,
        started_at: Time,
        kind: i64,
        body: Vec<u8>,
    }
    rollups: RollupRecord {
        length: i64,
        start: i64,
        body: Vec<u8>,
    }
    changed_periods: ChangedPeriodRecord {
        length: i64,
        start: i64,
    }
    labels: LabelRecord {
        name: String,
        text: String,
        started_at: Time,
        turn_key: Key,
        kind: i64,
        number: Option<f64>,
    }
    sketches: SketchRecord {
        turn_key: Key,
        body: Vec<u8>,
    }
    early_scores: EarlyScoreRecord {
        turn_id: String,
        project: Option<String>,
        at: Time,
        body: String,
    }
    journal: JournalRecord {
        turn_key: Key,
        step: String,
        body: Vec<u8>,
        sealed: Option<Vec<u8>>,
    }
    shared_values: SharedRecord {
        scope: String,
        name: String,
        value: String,
        sealed: Option<Vec<u8>>,
        turn_id: Option<String>,
    }
    turn_links: LinkRecord {
        name: String,
        turn_key: Key,
        at: Time,
    }
    pseudonym_keys: PseudonymKeyRecord {
        key: String,
        is_own: bool,
    }
}
