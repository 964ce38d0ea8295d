//! Tools of MCP servers, over stdio and streamable HTTP. A connection is kept until it breaks or is configured away.

use std::{process::Stdio, sync::Arc, time::Duration};

use parking_lot::Mutex;
use rmcp::{
    RoleClient, ServiceExt,
    model::{CallToolRequestParams, Tool},
    service::RunningService,
    transport::{
        StreamableHttpClientTransport, TokioChildProcess, streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use serde_json::Value;
use trace::{Image, text_of};

use super::{Outcome, command};
use crate::{
    agent::{Agents, root_cause},
    config::{Backend, Config},
};

/// A server may have to install itself first.
pub const START_TIME: Duration = Duration::from_secs(30);
/// A running server that takes this long to list its tools is started afresh.
const HUNG_AFTER: Duration = Duration::from_secs(10);

pub type Client = Arc<RunningService<RoleClient, ()>>;

#[derive(Default)]
pub struct McpClients(Mutex<Vec<(Backend, Client)>>);

impl McpClients {
    pub(super) async fn tools(
        &self,
        agents: &Agents,
        config: &Config,
        backend: &Backend,
    ) -> Result<(Client, Vec<Tool>), String> {
        self.0.lock().retain(|(kept, _)| config.tools.values().any(|tool| tool.backend == *kept));
        let kept = self.0.lock().iter().find(|(kept, _)| kept == backend).map(|(_, client)| client.clone());
        if let Some(client) = kept
            && let Ok(Ok(tools)) = tokio::time::timeout(HUNG_AFTER, client.list_all_tools()).await
        {
            return Ok((client, tools));
        }
        let client = Arc::new(connect(agents, backend).await?);
        let tools = client.list_all_tools().await.map_err(|error| format!("Listing them failed: {error}."))?;
        let mut clients = self.0.lock();
        clients.retain(|(kept, _)| kept != backend);
        clients.push((backend.clone(), client.clone()));
        Ok((client, tools))
    }

    pub fn close(&self) {
        self.0.lock().clear();
    }
}

async fn connect(agents: &Agents, backend: &Backend) -> Result<RunningService<RoleClient, ()>, String> {
    match backend {
        Backend::McpCommand(command) => {
            let spawned = TokioChildProcess::builder(command::process(command)).stderr(Stdio::piped()).spawn();
            let (child, stderr) = spawned.map_err(|error| format!("Cannot start `{}`: {error}.", command.program))?;
            let last_words = tokio::spawn(async move {
                let mut kept = Vec::with_capacity(8_192);
                command::tail(stderr?, &mut kept).await;
                Some(String::from_utf8_lossy(&kept).trim().to_owned())
            });
            let Ok(client) = ().serve(child).await else {
                let said =
                    tokio::time::timeout(Duration::from_secs(1), last_words).await.ok().and_then(|said| said.ok()?);
                return Err(format!(
                    "`{}` did not start as an MCP server.\n{}",
                    command.program,
                    said.unwrap_or_default()
                ));
            };
            Ok(client)
        }
        Backend::McpHttp(endpoint) => {
            let headers = endpoint.headers.iter().filter_map(|(name, value)| name.parse().ok().zip(value.parse().ok()));
            let settings =
                StreamableHttpClientTransportConfig::with_uri(endpoint.url.as_str()).custom_headers(headers.collect());
            let transport = StreamableHttpClientTransport::with_client(agents.http()?, settings);
            let Ok(client) = ().serve(transport).await else {
                // The library's error hides the cause, which a plain request shows.
                let cause = match super::request_to(&agents.http()?, endpoint).send().await {
                    Ok(response) => format!("it did not answer as an MCP server (HTTP {})", response.status().as_u16()),
                    Err(error) => root_cause(&error),
                };
                return Err(format!("Cannot connect to {}: {cause}.", endpoint.written_url));
            };
            Ok(client)
        }
        _ => Err("This tool is not an MCP server.".into()),
    }
}

pub(super) async fn call(client: &Client, name: &str, arguments: &Value) -> Result<Outcome, String> {
    let request =
        CallToolRequestParams::new(name.to_owned()).with_arguments(arguments.as_object().cloned().unwrap_or_default());
    let result = client.call_tool(request).await.map_err(|error| format!("The MCP server failed: {error}."))?;
    let result = serde_json::to_value(result).map_err(|error| error.to_string())?;
    let (mut texts, mut images) = (Vec::new(), Vec::new());
    for block in result["content"].as_array().into_iter().flatten() {
        match (block["type"].as_str(), block["mimeType"].as_str().zip(block["data"].as_str())) {
            (Some("image"), Some((mime_type, data))) => {
                images.push(Image { mime_type: mime_type.into(), data: data.into() })
            }
            _ => texts.push(text_of(block.get("text").or(block["resource"].get("text")).unwrap_or(block))),
        }
    }
    if texts.is_empty() {
        texts.extend(result.get("structuredContent").map(text_of));
    }
    if result["isError"] == true {
        return Err(trace::shorten(&texts.join("\n"), 4_000));
    }
    let mut outcome = Outcome::of_output(texts.join("\n").as_bytes());
    outcome.images.extend(images);
    Ok(outcome)
}
