//! Tools of MCP servers, over stdio and streamable HTTP, in the protocol's current version and the earlier ones.

use std::{process::Stdio, sync::Arc, time::Duration};

use formats::text::decode_lossy;
use futures::{FutureExt, future::BoxFuture};
use rmcp::{
    ClientLifecycleMode, ClientServiceExt, RoleClient,
    model::{CallToolRequestParams, ProtocolVersion},
    service::{RunningService, ServiceError},
    transport::{
        StreamableHttpClientTransport, TokioChildProcess, streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use serde_json::Value;
use trace::{Image, format, message::ToolSpec, shorten, text_of};

use super::{
    backend::{Backend, Configured, Failure, WrongTarget},
    output,
};
use crate::{
    agent::process::{self, CannotStart},
    config::{Command, Endpoint, Takes, Target, ToolKind},
    http::{self, root_cause},
    journal::Outcome,
};

pub const OVER_STDIO: Mcp = Mcp(ToolKind { key: "mcp_command", takes: Takes::Command, is_server: true });
pub const OVER_HTTP: Mcp = Mcp(ToolKind { key: "mcp_url", takes: Takes::Url, is_server: true });
/// A running server that takes this long to list its tools is started afresh.
const HUNG_AFTER: Duration = Duration::from_secs(10);

type Client = RunningService<RoleClient, ()>;

#[derive(Debug, thiserror::Error)]
enum McpError {
    #[error("`{program}` did not start as an MCP server.\n{said}")]
    NotStarted { program: String, said: String },
    #[error("Cannot connect to {url}: {cause}.")]
    NotConnected { url: String, cause: String },
    #[error("Listing them failed: {0}.")]
    Listing(ServiceError),
    #[error("The MCP server failed: {0}.")]
    Call(ServiceError),
}

pub struct Mcp(ToolKind);

impl Backend for Mcp {
    fn kind(&self) -> ToolKind {
        self.0
    }

    fn list<'a>(&'a self, table: Configured<'a>) -> BoxFuture<'a, Result<Vec<ToolSpec>, Failure>> {
        async move {
            let listed = match table.connections.get::<Client>(&table.tool.target) {
                Some(kept) => tokio::time::timeout(HUNG_AFTER, kept.list_all_tools()).await.ok().and_then(Result::ok),
                None => None,
            };
            let listed = match listed {
                Some(listed) => listed,
                None => connect(table).await?.list_all_tools().await.map_err(McpError::Listing)?,
            };
            let spec = |tool: rmcp::model::Tool| ToolSpec {
                name: tool.name.into(),
                description: tool.description.unwrap_or_default().into(),
                parameters: Value::Object(tool.input_schema.as_ref().clone()),
            };
            Ok(listed.into_iter().map(spec).collect())
        }
        .boxed()
    }

    fn call<'a>(
        &'a self,
        table: Configured<'a>,
        name: &'a str,
        input: &'a Value,
    ) -> BoxFuture<'a, Result<Outcome, Failure>> {
        async move {
            let client = match table.connections.get::<Client>(&table.tool.target) {
                Some(kept) if !kept.is_transport_closed() => kept,
                _ => connect(table).await?,
            };
            let arguments = input.as_object().cloned().unwrap_or_default();
            let request = CallToolRequestParams::new(name.to_owned()).with_arguments(arguments);
            let result = client.call_tool(request).await.map_err(McpError::Call)?;
            Ok(outcome(&serde_json::to_value(result)?))
        }
        .boxed()
    }
}

async fn connect(table: Configured<'_>) -> Result<Arc<Client>, Failure> {
    let attempt = async |lifecycle| match &table.tool.target {
        Target::Command(command) => start(command, lifecycle).await,
        Target::Url(endpoint) => reach(endpoint, lifecycle).await,
        Target::Demo(_) | Target::Agent(_) => Err(WrongTarget.into()),
    };
    // An older server may exit or hang at a method that it does not know, so it is greeted in its own way first.
    let client = match attempt(ClientLifecycleMode::Initialize).await {
        Ok(client) => client,
        Err(first_failure) => {
            let current = ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] };
            attempt(current).await.map_err(|_| first_failure)?
        }
    };
    let client = Arc::new(client);
    table.connections.keep(&table.tool.target, client.clone());
    Ok(client)
}

async fn start(command: &Command, lifecycle: ClientLifecycleMode) -> Result<Client, Failure> {
    let program = command.program.clone();
    let spawned = TokioChildProcess::builder(process::prepare(command)).stderr(Stdio::piped()).spawn();
    let (child, stderr) = spawned.map_err(|cause| CannotStart { program: program.clone(), cause })?;
    let last_words = tokio::spawn(async move {
        let mut kept = Vec::new();
        process::tail(stderr?, &mut kept).await;
        Some(decode_lossy(&kept).trim().to_owned())
    });
    if let Ok(client) = ().serve_with_lifecycle(child, lifecycle).await {
        return Ok(client);
    }
    let said = match tokio::time::timeout(Duration::from_secs(1), last_words).await {
        Ok(Ok(Some(said))) => said,
        _ => String::new(),
    };
    Err(McpError::NotStarted { program, said }.into())
}

async fn reach(endpoint: &Endpoint, lifecycle: ClientLifecycleMode) -> Result<Client, Failure> {
    let headers = endpoint.headers.iter().filter_map(|(name, value)| name.parse().ok().zip(value.parse().ok()));
    let settings =
        StreamableHttpClientTransportConfig::with_uri(endpoint.url.as_str()).custom_headers(headers.collect());
    let transport = StreamableHttpClientTransport::with_client(http::client_for(&endpoint.url)?, settings);
    if let Ok(client) = ().serve_with_lifecycle(transport, lifecycle).await {
        return Ok(client);
    }
    // The library's error hides the cause, which a plain request shows.
    let cause = match http::post(endpoint)?.send().await {
        Ok(response) => format!("it did not answer as an MCP server (HTTP {})", response.status().as_u16()),
        Err(error) => root_cause(&error),
    };
    Err(McpError::NotConnected { url: endpoint.written_url.clone(), cause }.into())
}

/// Images go to the card. Other media would flood the model as base64, so it is only told of them.
fn outcome(result: &Value) -> Outcome {
    let mut texts = Vec::new();
    let mut images = Vec::new();
    for block in result["content"].as_array().into_iter().flatten() {
        let content = block.get("resource").unwrap_or(block);
        let mime_type = content["mimeType"].as_str().unwrap_or("binary data");
        match (content["text"].as_str(), content["data"].as_str().or(content["blob"].as_str())) {
            (Some(text), _) => texts.push(text.to_owned()),
            (None, Some(data)) if mime_type.starts_with("image/") => {
                images.push(Image { mime_type: mime_type.into(), data: data.into() });
            }
            (None, Some(data)) => {
                let source =
                    content["uri"].as_str().map(|uri| format!(" from {}", shorten(uri, 200))).unwrap_or_default();
                texts.push(format!("[{} of {mime_type}{source}, not shown.]", format::bytes(data.len() / 4 * 3)));
            }
            (None, None) => texts.push(block.to_string()),
        }
    }
    if let Some(structured) = result.get("structuredContent").filter(|structured| !is_repeated(structured, &texts)) {
        texts.push(text_of(structured).into_owned());
    }
    if result["isError"] == true {
        return Outcome::failed(shorten(&texts.join("\n"), 4_000));
    }
    Outcome { images, ..Outcome::of(output::value_of(texts.join("\n").as_bytes())) }
}

/// Servers are asked to repeat structured content as text. Python's wraps a plain result, or a list, in `result`.
fn is_repeated(structured: &Value, texts: &[String]) -> bool {
    let is_told = |value: &Value| {
        texts.iter().any(|text| value == text || serde_json::from_str::<Value>(text).is_ok_and(|told| told == *value))
    };
    let wrapped = structured.get("result").filter(|_| structured.as_object().is_some_and(|fields| fields.len() == 1));
    let are_items_told =
        |list: &Value| list.as_array().is_some_and(|items| !items.is_empty() && items.iter().all(is_told));
    structured.is_null()
        || is_told(structured)
        || wrapped.is_some_and(|result| is_told(result) || are_items_told(result))
}
