//! The OpenAPI description: what the routes and their types do not say themselves.

use std::sync::Arc;

use axum::{Extension, Json};
use serde::Serialize;
use trace::{Delta, Payload, Span, Turn};
use utoipa::{
    OpenApi, ToSchema,
    openapi::{
        self, Content, Ref, ResponseBuilder,
        security::{HttpAuthScheme, HttpBuilder, SecurityScheme},
    },
};

use crate::archive::Format;

#[derive(OpenApi)]
#[openapi(
    info(
        title = "agent-steps",
        version = "1",
        description = "Times are RFC 3339 in UTC. A token is needed only if the server was started with one, or has keys."
    ),
    servers((url = "/")),
    security(("token" = []), ()),
    components(schemas(ErrorBody, Delta, Format, trace::Sort))
)]
struct Frame;

#[derive(Serialize, ToSchema)]
#[schema(as = Error)]
pub struct ErrorBody {
    /// Names the cause.
    pub error: String,
}

/// A turn with its spans, without their payloads.
#[derive(Serialize, ToSchema)]
pub struct TurnDetail {
    #[serde(flatten)]
    turn: Turn,
    #[serde(flatten)]
    contents: trace::TurnDetail,
}

/// A span in full.
#[derive(Serialize, ToSchema)]
pub struct SpanDetail {
    #[serde(flatten)]
    span: Span,
    #[serde(flatten)]
    payload: Payload,
}

#[derive(Clone)]
pub struct Description(Arc<openapi::OpenApi>);

impl Description {
    pub fn of(routes: openapi::OpenApi) -> Self {
        let mut whole = Frame::openapi().merge_from(routes);
        let bearer = |about: &str| {
            SecurityScheme::Http(HttpBuilder::new().scheme(HttpAuthScheme::Bearer).description(Some(about)).build())
        };
        let components = whole.components.get_or_insert_default();
        components.add_security_scheme(
            "token",
            bearer("AGENT_STEPS_TOKEN allows everything, and a named key what its role and project do."),
        );
        components.add_security_scheme(
            "ingestToken",
            bearer("AGENT_STEPS_INGEST_TOKEN allows only sending traces and scores."),
        );

        let error = Content::new(Some(Ref::from_schema_name(ErrorBody::name())));
        let refusal = ResponseBuilder::new().description("Refused").content("application/json", error).build();
        for path in whole.paths.paths.values_mut() {
            for operation in [&mut path.get, &mut path.post, &mut path.put, &mut path.delete].into_iter().flatten() {
                operation.tags = None;
                operation.responses.responses.entry("default".into()).or_insert_with(|| refusal.clone().into());
            }
        }
        Self(Arc::new(whole))
    }
}

/// Read this description
#[utoipa::path(get, path = "/api/v1/openapi.json", responses((status = 200, description = "OpenAPI 3.1", content_type = "application/json")))]
pub async fn describe(Extension(Description(whole)): Extension<Description>) -> Json<Arc<openapi::OpenApi>> {
    Json(whole)
}
