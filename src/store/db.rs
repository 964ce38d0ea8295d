//! One way to run a statement on either database.

use std::{sync::Arc, time::Duration};

use futures::TryStreamExt;
use sqlx::{
    AssertSqlSafe, Decode, PgPool, Postgres, Row as _, Sqlite, SqlitePool, Type, pool::PoolConnection, postgres::PgRow,
    sqlite::SqliteRow,
};
use trace::Time;

use super::{Result, StoreError, waits::Waits};

/// Rows in one statement. Small enough that prepared statements are used again.
const ROWS_AT_ONCE: usize = 128;
/// Up to this many rows are never split over statements.
const FEW_ROWS: usize = 6;

/// How long PostgreSQL may say nothing about a statement, before its connection is given up.
const WRITE_PATIENCE: Duration = Duration::from_secs(10);
const READ_PATIENCE: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub enum Pools {
    /// The writer pool has one connection, and its fair queue is the write lock.
    Sqlite {
        readers: SqlitePool,
        writer: SqlitePool,
        checkpointer: SqlitePool,
    },
    Postgres(PgPool),
}

#[derive(Clone)]
pub struct Db {
    pub pools: Pools,
    /// Sets this store's locks and notifications apart from those of others in the same database.
    pub namespace: Arc<str>,
    pub waits: Waits,
}

/// A row of a table.
pub trait Table {
    const NAME: &'static str;
    const COLUMNS: &'static [&'static str];

    fn into_args(self) -> Vec<Arg>;
}

/// What to do when a row is there already.
#[derive(Clone, Copy)]
pub enum OnConflict {
    Keep,
    /// With the columns that identify it.
    Replace(&'static str),
    Clause(&'static str),
}

#[derive(Clone, Debug)]
pub enum Arg {
    Int(Option<i64>),
    Float(Option<f64>),
    Text(Option<String>),
    Bytes(Option<Vec<u8>>),
}

macro_rules! into_arg {
    ($($type:ty => |$value:ident| $arg:expr;)*) => {$(
        impl From<$type> for Arg {
            fn from($value: $type) -> Self { $arg }
        }
    )*};
}

into_arg! {
    i64 => |n| Arg::Int(Some(n));
    f64 => |n| Arg::Float(Some(n));
    Option<f64> => |n| Arg::Float(n);
    bool => |flag| i64::from(flag).into();
    Time => |time| Arg::Int(Some(time.micros()));
    Option<Time> => |time| Arg::Int(time.map(Time::micros));
    // PostgreSQL refuses NUL in text, and no stored id or label has one.
    &str => |text| Arg::Text(Some(text.replace('\0', "\u{fffd}")));
    &String => |text| text.as_str().into();
    String => |text| text.as_str().into();
    Option<String> => |text| (&text).into();
    &Option<String> => |text| text.as_ref().map_or(Arg::Text(None), Into::into);
    Vec<u8> => |bytes| Arg::Bytes(Some(bytes));
    Option<Vec<u8>> => |bytes| Arg::Bytes(bytes);
}

/// A statement with `?` for its arguments. Its text is only ever made of literals.
#[derive(Clone, Default)]
pub struct Sql {
    text: String,
    args: Vec<Arg>,
}

macro_rules! sql {
    ($text:expr $(, $arg:expr)* $(,)?) => {
        $crate::store::db::Sql::default().then($text, vec![$($arg.into()),*])
    };
}
pub(super) use sql;

impl Sql {
    pub fn then(mut self, text: &'static str, args: Vec<Arg>) -> Self {
        self.text.push_str(text);
        self.text.push(' ');
        self.args.extend(args);
        self
    }

    pub fn and(mut self, other: Sql) -> Self {
        self.text.push_str(&other.text);
        self.args.extend(other.args);
        self
    }

    pub fn list(mut self, args: impl IntoIterator<Item = Arg>) -> Self {
        let before = self.args.len();
        self.args.extend(args);
        self.text.push('(');
        self.text.push_str("?,".repeat(self.args.len() - before).trim_end_matches(','));
        self.text.push_str(") ");
        self
    }

    fn numbered(&self) -> String {
        let mut pieces = self.text.split('?');
        let first = pieces.next().unwrap_or_default().to_owned();
        pieces.zip(1..).fold(first, |text, (piece, number)| text + &format!("${number}{piece}"))
    }
}

/// The statements that insert these rows.
pub fn inserts_of<T: Table>(rows: impl IntoIterator<Item = T>, on_conflict: OnConflict) -> Vec<Sql> {
    let rows: Vec<Vec<Arg>> = rows.into_iter().map(Table::into_args).collect();
    if rows.is_empty() {
        return Vec::new();
    }
    let start = format!("INSERT INTO {} ({}) VALUES ", T::NAME, T::COLUMNS.join(", "));
    let end = match on_conflict {
        OnConflict::Keep => "ON CONFLICT DO NOTHING".into(),
        OnConflict::Clause(clause) => clause.into(),
        OnConflict::Replace(key) => {
            let others = T::COLUMNS.iter().filter(|column| !key.split(", ").any(|part| part == **column));
            let changes: Vec<String> = others.map(|column| format!("{column} = excluded.{column}")).collect();
            format!("ON CONFLICT ({key}) DO UPDATE SET {}", changes.join(", "))
        }
    };
    inserts(Sql { text: start, args: Vec::new() }, rows, Sql { text: end, args: Vec::new() })
}

fn inserts(start: Sql, rows: Vec<Vec<Arg>>, end: Sql) -> Vec<Sql> {
    let mut rows = rows.into_iter();
    let mut statements = Vec::new();
    while rows.len() > 0 {
        // Taking a power of two at a time keeps the number of distinct statements small.
        let count = if rows.len() <= FEW_ROWS { rows.len() } else { 1 << rows.len().min(ROWS_AT_ONCE).ilog2() };
        let mut sql = start.clone();
        for (index, row) in rows.by_ref().take(count).enumerate() {
            sql = sql.then(if index > 0 { "," } else { "" }, vec![]).list(row);
        }
        statements.push(sql.and(end.clone()));
    }
    statements
}

pub enum Row {
    Sqlite(SqliteRow),
    Postgres(PgRow),
}

impl Row {
    pub fn get<'r, T>(&'r self, column: usize) -> Result<T>
    where
        T: Decode<'r, Sqlite> + Type<Sqlite> + Decode<'r, Postgres> + Type<Postgres>,
    {
        Ok(match self {
            Self::Sqlite(row) => row.try_get_unchecked(column)?,
            Self::Postgres(row) => row.try_get(column)?,
        })
    }
}

enum Pooled {
    Sqlite(PoolConnection<Sqlite>),
    Postgres(PoolConnection<Postgres>),
}

pub struct Connection {
    pooled: Pooled,
    pub(super) namespace: Arc<str>,
    /// Set within a transaction.
    waits: Option<Waits>,
    /// A statement was begun on PostgreSQL, and its answer has not been read.
    is_mid_statement: bool,
    patience: Duration,
}

macro_rules! bound {
    ($text:expr, $args:expr) => {
        $args.into_iter().fold(sqlx::query(AssertSqlSafe($text)), |query, arg| match arg {
            Arg::Int(value) => query.bind(value),
            Arg::Float(value) => query.bind(value),
            Arg::Text(value) => query.bind(value),
            Arg::Bytes(value) => query.bind(value),
        })
    };
}

impl Db {
    pub fn is_postgres(&self) -> bool {
        matches!(self.pools, Pools::Postgres(_))
    }

    fn connection(&self, pooled: Pooled) -> Connection {
        Connection {
            pooled,
            namespace: self.namespace.clone(),
            waits: None,
            is_mid_statement: false,
            patience: READ_PATIENCE,
        }
    }

    pub async fn reader(&self) -> Result<Connection> {
        Ok(self.connection(match &self.pools {
            Pools::Sqlite { readers, .. } => Pooled::Sqlite(readers.acquire().await?),
            Pools::Postgres(pool) => Pooled::Postgres(pool.acquire().await?),
        }))
    }

    /// A connection that may write, outside any transaction.
    pub async fn writer(&self) -> Result<Connection> {
        match &self.pools {
            Pools::Sqlite { writer, .. } => Ok(self.connection(Pooled::Sqlite(writer.acquire().await?))),
            Pools::Postgres(_) => self.reader().await,
        }
    }

    /// On SQLite it holds the one write lock. On PostgreSQL it must lock what it reads in order to write.
    pub async fn begin(&self) -> Result<Connection> {
        let mut connection = self.writer().await?;
        connection.waits = Some(self.waits.clone());
        connection.patience = WRITE_PATIENCE;
        // Each statement must see what was committed while it waited for a lock, whatever the database's default.
        connection
            .run(sql!(if self.is_postgres() { "BEGIN ISOLATION LEVEL READ COMMITTED" } else { "BEGIN IMMEDIATE" }))
            .await?;
        Ok(connection)
    }

    pub async fn rows(&self, sql: Sql) -> Result<Vec<Row>> {
        self.reader().await?.rows(sql).await
    }

    /// One statement as a transaction.
    pub async fn write(&self, sql: Sql) -> Result<Vec<Row>> {
        let mut transaction = self.begin().await?;
        let rows = transaction.rows(sql).await?;
        transaction.commit().await?;
        Ok(rows)
    }
}

impl Connection {
    pub fn is_postgres(&self) -> bool {
        matches!(self.pooled, Pooled::Postgres(_))
    }

    /// For statements that work through the whole store.
    pub fn patient(mut self) -> Self {
        self.patience = Duration::from_secs(3_600);
        self
    }

    pub async fn each(&mut self, sql: Sql, mut take: impl FnMut(Row) -> Result<()> + Send) -> Result<()> {
        let _waiting = self.waits.as_ref().map(Waits::begin);
        match &mut self.pooled {
            Pooled::Sqlite(connection) => {
                let mut rows = bound!(sql.text, sql.args).fetch(&mut **connection);
                while let Some(row) = rows.try_next().await? {
                    take(Row::Sqlite(row))?;
                }
            }
            Pooled::Postgres(connection) => {
                let text = sql.numbered();
                let mut rows = bound!(text, sql.args).fetch(&mut **connection);
                self.is_mid_statement = true;
                while let Some(row) =
                    tokio::time::timeout(self.patience, rows.try_next()).await.map_err(|_| StoreError::Silent)??
                {
                    take(Row::Postgres(row))?;
                }
                self.is_mid_statement = false;
            }
        }
        Ok(())
    }

    pub async fn rows(&mut self, sql: Sql) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        let keep = |row| {
            rows.push(row);
            Ok(())
        };
        self.each(sql, keep).await?;
        Ok(rows)
    }

    pub async fn run(&mut self, sql: Sql) -> Result<()> {
        self.each(sql, |_| Ok(())).await
    }

    pub async fn number(&mut self, sql: Sql) -> Result<Option<i64>> {
        self.rows(sql).await?.first().map_or(Ok(None), |row| row.get(0))
    }

    /// Runs `start (…) end` over any number of values.
    pub async fn rows_in(&mut self, start: &'static str, values: Vec<Arg>, end: &'static str) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        for some in values.chunks(ROWS_AT_ONCE) {
            // Padding to a power of two keeps the number of distinct statements small.
            let padded = some.iter().cycle().take(some.len().next_power_of_two()).cloned();
            rows.extend(self.rows(sql!(start).list(padded).then(end, vec![])).await?);
        }
        Ok(rows)
    }

    /// Inserts any number of rows.
    pub async fn put<T: Table>(&mut self, rows: impl IntoIterator<Item = T>, on_conflict: OnConflict) -> Result<()> {
        self.run_in_order(inserts_of(rows, on_conflict)).await
    }

    /// Runs `start (…), (…) end` over any number of rows.
    pub async fn insert(&mut self, start: Sql, rows: Vec<Vec<Arg>>, end: Sql) -> Result<()> {
        self.run_in_order(inserts(start, rows, end)).await
    }

    async fn run_in_order(&mut self, statements: Vec<Sql>) -> Result<()> {
        for statement in statements {
            self.run(statement).await?;
        }
        Ok(())
    }

    /// For writes that do not read each other's rows. PostgreSQL gets a few as one statement, since each trip to it
    /// costs more than a small write does.
    pub async fn run_together(&mut self, writes: Vec<Sql>) -> Result<()> {
        const NAMES: [&str; 4] = ["WITH first AS (", "), second AS (", "), third AS (", "), fourth AS ("];
        if !self.is_postgres() || !(2..=NAMES.len()).contains(&writes.len()) {
            return self.run_in_order(writes).await;
        }
        let named = NAMES.into_iter().zip(writes).map(|(name, write)| sql!(name).and(write));
        self.run(named.fold(Sql::default(), Sql::and).and(sql!(") SELECT"))).await
    }

    pub async fn commit(mut self) -> Result<()> {
        self.run(sql!("COMMIT")).await?;
        self.waits = None;
        Ok(())
    }
}

/// Closing is the one rollback that works after any failure, a full disk included.
impl Drop for Connection {
    fn drop(&mut self) {
        match &mut self.pooled {
            _ if self.waits.is_none() && !self.is_mid_statement => {}
            Pooled::Sqlite(connection) => connection.close_on_drop(),
            Pooled::Postgres(connection) => connection.close_on_drop(),
        }
    }
}
