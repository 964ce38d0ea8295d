//! `agent-steps keys`.

use std::{io::Write, process::ExitCode};

use axum::http::Method;
use trace::{
    keys::{CreatedKey, KeyEntry, KeyList, NewKey},
    links,
};

use super::{
    client::{Client, collect},
    flags::{Common, Keys},
    open::source,
    outcome::Result,
    terminal::plain,
};
use crate::store::IfMissing;

const ROUTE: &str = "/api/v1/keys";

/// Whoever can open the store needs no key, so nobody is ever locked out. A server sees the change at once.
async fn connect(common: &Common, if_missing: IfMissing) -> Result<Client> {
    let names_a_store = common.data_dir.is_some() || common.database_url.is_some();
    let names_a_server = common.url.is_some() || common.port.is_some() && !names_a_store;
    if names_a_server && let Some(client) = Client::running_server(common).await? {
        return Ok(client);
    }
    Client::in_process(common, source(common), if_missing).await
}

fn line(key: &KeyEntry) -> String {
    let project = key.project.as_deref().unwrap_or("all projects");
    let revoked = key.revoked_at.map(|at| format!("  revoked {:.19}Z", at.to_string())).unwrap_or_default();
    plain(&format!(
        "{:<24} {:<4}  {project:<20} {:.19}Z{revoked}",
        key.name,
        key.role.as_str(),
        key.created_at.to_string()
    ))
}

pub async fn keys(common: &Common, command: Keys) -> Result {
    let if_missing = if matches!(command, Keys::Create { .. }) { IfMissing::Create } else { IfMissing::Refuse };
    let client = connect(common, if_missing).await?;
    let mut out = std::io::stdout();
    match command {
        Keys::Create { name, role, project } => {
            let created: CreatedKey =
                serde_json::from_str(&client.post(ROUTE, &NewKey { name, role, project }).await?)?;
            writeln!(out, "{}", created.key)?;
        }
        Keys::List { json: true } => writeln!(out, "{}", client.get(ROUTE).await?)?,
        Keys::List { json: false } => {
            for key in client.get_json::<KeyList>(ROUTE).await?.keys {
                writeln!(out, "{}", line(&key))?;
            }
        }
        Keys::Revoke { name } => {
            collect(client.open(Method::DELETE, &format!("{ROUTE}/{}", links::encode(&name)), Vec::new()).await?)
                .await?;
            writeln!(out, "Revoked {}", plain(&name))?;
        }
    }
    client.close().await;
    Ok(ExitCode::SUCCESS)
}
