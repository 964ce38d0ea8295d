//! Connecting to PostgreSQL as `psql` would, and refusing a database that a store cannot rely on.

use std::time::Duration;

use sqlx::{
    ConnectOptions, Connection as _, PgConnection, PgPool, Row,
    postgres::{PgConnectOptions, PgListener, PgPoolOptions, PgSslMode},
};

use super::error::OpenError;

/// The parameters that sqlx acts on. It ignores any other, even one that asks for security.
const UNDERSTOOD: [&str; 18] = [
    "sslmode",
    "ssl-mode",
    "sslrootcert",
    "ssl-root-cert",
    "ssl-ca",
    "sslcert",
    "ssl-cert",
    "sslkey",
    "ssl-key",
    "statement-cache-capacity",
    "host",
    "hostaddr",
    "port",
    "dbname",
    "user",
    "password",
    "application_name",
    "options",
];
/// libpq's parameters that change nothing a store depends on.
const HARMLESS: [&str; 11] = [
    "connect_timeout",
    "client_encoding",
    "fallback_application_name",
    "keepalives",
    "keepalives_idle",
    "keepalives_interval",
    "keepalives_count",
    "tcp_user_timeout",
    "target_session_attrs",
    "load_balance_hosts",
    "sslsni",
];
const CONNECT_PATIENCE: Duration = Duration::from_secs(10);
const PING_PATIENCE: Duration = Duration::from_secs(2);
const JUST_USED: Duration = Duration::from_millis(50);
const NOTICE_PATIENCE: Duration = Duration::from_secs(5);

pub struct Database {
    pub pool: PgPool,
    pub channel: String,
    pub has_store: bool,
}

pub async fn connect(url: &str) -> Result<Database, OpenError> {
    let (options, mut connection) = first_writable(url).await?;
    // Unprepared, which works behind any pooler.
    let facts = "SELECT current_setting('server_encoding'), md5(COALESCE(current_schema(), '')),
        to_regclass('totals') IS NOT NULL";
    let facts = sqlx::raw_sql(facts).fetch_one(&mut connection).await?;
    connection.close().await?;
    let encoding: String = facts.try_get(0)?;
    if encoding != "UTF8" {
        return Err(OpenError::Encoding(encoding));
    }
    let pool = PgPoolOptions::new().max_connections(12).acquire_timeout(Duration::from_secs(5));
    let pool = pool.test_before_acquire(false).before_acquire(|db, usage| {
        Box::pin(async move {
            // The pool has tested it on taking it back.
            if usage.idle_for < JUST_USED {
                return Ok(true);
            }
            // A connection that has gone silent must leave time to make another.
            let answer = tokio::time::timeout(PING_PATIENCE, db.ping()).await;
            answer.map_err(|timeout| sqlx::Error::Io(timeout.into()))?.map(|()| true)
        })
    });
    let pool = pool.after_connect(|db, _| {
        // A replica that freezes while it holds locks must not keep the others waiting.
        let settings = sqlx::raw_sql("SET idle_in_transaction_session_timeout = '20s'; SET lock_timeout = '3s'");
        Box::pin(async move { settings.execute(db).await.map(drop) })
    });
    let pool = pool.connect_lazy_with(options);
    check_notices(&pool).await?;
    let channel = format!("agent_steps_{}", facts.try_get::<String, _>(1)?);
    Ok(Database { pool, channel, has_store: facts.try_get(2)? })
}

/// A pool retries a refused connection until it times out, which would hide the cause. So one is made by itself.
async fn first_writable(url: &str) -> Result<(PgConnectOptions, PgConnection), OpenError> {
    let mut candidates = urls_by_host(url).into_iter().peekable();
    loop {
        let options = options(&candidates.next().unwrap_or_default())?;
        let is_last = candidates.peek().is_none();
        let connected = tokio::time::timeout(CONNECT_PATIENCE, options.connect()).await;
        let mut connection = match connected.unwrap_or_else(|timeout| Err(sqlx::Error::Io(timeout.into()))) {
            Ok(connection) => connection,
            Err(error) if is_last => return Err(error.into()),
            Err(_) => continue,
        };
        let is_standby: bool =
            sqlx::raw_sql("SELECT pg_is_in_recovery()").fetch_one(&mut connection).await?.try_get(0)?;
        if is_last || !is_standby {
            return Ok((options, connection));
        }
    }
}

/// A URL may list several hosts, separated by commas.
fn urls_by_host(url: &str) -> Vec<String> {
    let after_scheme = url.find("://").map_or(0, |at| at + 3);
    let end = url[after_scheme..].find(['/', '?']).map_or(url.len(), |at| after_scheme + at);
    let start = url[..end].rfind('@').map_or(after_scheme, |at| at + 1);
    url[start..end].split(',').map(|host| format!("{}{host}{}", &url[..start], &url[end..])).collect()
}

fn options(url: &str) -> Result<PgConnectOptions, OpenError> {
    let query = url.split_once('?').map_or("", |(_, query)| query);
    let mut has_root_certificate = std::env::var_os("PGSSLROOTCERT").is_some();
    for (name, value) in serde_urlencoded::from_str::<Vec<(String, String)>>(query).unwrap_or_default() {
        match name.as_str() {
            "channel_binding" | "gssencmode" if value == "require" => {
                return Err(OpenError::Unsupported(format!("{name}={value}")));
            }
            "channel_binding" | "gssencmode" => {}
            "sslrootcert" | "ssl-root-cert" | "ssl-ca" => has_root_certificate = true,
            known if UNDERSTOOD.contains(&known) || HARMLESS.contains(&known) || known.starts_with("options[") => {}
            _ => return Err(OpenError::UnknownParameter(trace::shorten(&name, 40))),
        }
    }
    // PgBouncer refuses `extra_float_digits`, which only floats that are sent as text need.
    let options = url.parse::<PgConnectOptions>()?.extra_float_digits(None).disable_statement_logging();
    // As in libpq, naming a root certificate means that the server's is checked against it.
    if has_root_certificate && matches!(options.get_ssl_mode(), PgSslMode::Require) {
        return Ok(options.ssl_mode(PgSslMode::VerifyCa));
    }
    Ok(options)
}

/// A pooler in transaction mode takes a connection away between statements, and with it the notifications.
async fn check_notices(pool: &PgPool) -> Result<(), OpenError> {
    let channel = format!("agent_steps_check_{}", uuid::Uuid::new_v4().simple());
    let mut listener = PgListener::connect_with(pool).await?;
    listener.listen(&channel).await?;
    sqlx::raw_sql(sqlx::AssertSqlSafe(format!("NOTIFY {channel}"))).execute(pool).await?;
    // Behind such a pooler, the notice may have gone to the connection that sent it.
    match tokio::time::timeout(NOTICE_PATIENCE, listener.try_recv()).await {
        Ok(Ok(Some(_))) => Ok(()),
        _ => Err(OpenError::Pooled),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_listed_host_gets_the_rest_of_the_url() {
        let urls = urls_by_host("postgres://me:a,b@one:1,[::1]:2/steps?options=x,y");
        assert_eq!(urls, ["postgres://me:a,b@one:1/steps?options=x,y", "postgres://me:a,b@[::1]:2/steps?options=x,y"]);
        assert_eq!(urls_by_host("postgres:///steps?host=/run"), ["postgres:///steps?host=/run"]);
    }
}
