//! `/proxy/{provider}/…`. It stands outside the other routes' layers, which would change what the upstream answers.

use axum::{
    Router,
    extract::{Path, Request, State},
    http::{HeaderMap, StatusCode},
    response::Response,
    routing::any,
};
use trace::keys::{Caller, Role};

use super::{access::text, app::App};
use crate::proxy::{KEY_HEADER, Refused, Upstream, relay};

pub fn routes() -> Router<App> {
    Router::new().route("/proxy/{provider}/{*path}", any(pass_on))
}

async fn pass_on(
    State(app): State<App>,
    Path((name, _)): Path<(String, String)>,
    request: Request,
) -> Result<Response, Refused> {
    let (caller, upstream) = admit(&app, &name, request.headers()).await.inspect_err(|refused| {
        app.live.metrics.count_refusal(refused.status.as_u16());
        tracing::warn!(
            status = refused.status.as_u16(),
            cause = refused.message.as_str(),
            "refused a request to /proxy"
        );
    })?;
    let uri = request.uri().path_and_query().map(ToString::to_string).unwrap_or_default();
    let after_provider = uri.splitn(4, '/').nth(3).unwrap_or_default();
    Ok(relay(app.proxy_for(caller), upstream, after_provider, request).await)
}

async fn admit(app: &App, name: &str, headers: &HeaderMap) -> Result<(Caller, Upstream), Refused> {
    app.access.check_site(headers).map_err(|error| Refused::new(StatusCode::FORBIDDEN, error.message))?;
    // `Authorization` is the upstream's.
    let holder = app.access.holder_of(text(headers, KEY_HEADER).unwrap_or_default().trim(), &app.live).await;
    let holder = match holder.map_err(|error| {
        Refused::new(StatusCode::SERVICE_UNAVAILABLE, format!("The key cannot be checked: {error}."))
    })? {
        None => app.access.anyone(&app.live).await,
        known => known,
    };
    let Some(caller) = holder.map(|holder| holder.caller) else {
        let cause = "This server's token is missing or wrong. Send it in the header X-Agent-Steps-Key.";
        return Err(Refused::new(StatusCode::UNAUTHORIZED, cause));
    };
    if caller.role == Role::Read {
        return Err(Refused::new(StatusCode::FORBIDDEN, "This key can only read."));
    }
    let config = app.agents.host.source.config();
    let provider =
        config.provider(&name.to_lowercase()).map_err(|unknown| Refused::new(StatusCode::NOT_FOUND, unknown))?;
    Ok((caller, Upstream::lent(&name.to_lowercase(), provider)))
}
