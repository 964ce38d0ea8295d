//! Why a body or a file could not be read at all.

use crate::{python_literal::LiteralError, text::UnknownEncoding};

const FORMATS: &str = "OTLP (protobuf or JSON), Agno event logs, audit logs and SSE dumps, AG-UI streams, aiXplain \
    responses (JSON or printed by Python), Botpress trace files, native spans, and agent-steps JSONL exports";

#[derive(Debug, thiserror::Error)]
pub enum SourceError {
    #[error("the body is not an OTLP/JSON request: {0}")]
    OtlpJson(serde_json::Error),
    #[error("the body is not an OTLP protobuf request: {0}")]
    OtlpProtobuf(#[from] prost::DecodeError),
    #[error("the body is not JSON of the form {{\"spans\": […]}}: {0}")]
    NativeBody(serde_json::Error),
    #[error("the file cannot be read: {0}. The formats are: {FORMATS}")]
    Encoding(#[from] UnknownEncoding),
    #[error("the file is empty. The formats are: {FORMATS}")]
    Empty,
    #[error("the file is in no format that can be imported. The formats are: {FORMATS}")]
    UnknownFormat,
    #[error("the file is in no format that can be imported ({0}). The formats are: {FORMATS}")]
    BrokenJson(String),
    #[error(
        "this is a summary, such as `show --json` prints, and lacks the messages and results; use `agent-steps export`"
    )]
    Summary,
    #[error("this looks like an aiXplain response, but {0}")]
    Printed(#[from] PrintedError),
    #[error("nothing could be read from this {format} file: {cause}")]
    NoSpans { format: &'static str, cause: String },
}

#[derive(Debug, thiserror::Error)]
pub enum PrintedError {
    #[error("it has no {0}")]
    Lacks(&'static str),
    #[error("it is cut off")]
    CutOff,
    #[error(transparent)]
    Literal(#[from] LiteralError),
}
