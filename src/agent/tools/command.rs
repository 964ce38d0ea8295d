//! A tool that is a program: JSON on its standard input, the result on its standard output.

use futures::{FutureExt, future::BoxFuture};
use serde_json::Value;

use super::{
    backend::{Backend, Configured, Failure, WrongTarget},
    output,
};
use crate::{
    agent::process,
    config::{Takes, Target, ToolKind},
    journal::Outcome,
};

pub struct Program;

impl Backend for Program {
    fn kind(&self) -> ToolKind {
        ToolKind { key: "command", takes: Takes::Command, is_server: false }
    }

    fn call<'a>(
        &'a self,
        table: Configured<'a>,
        _: &'a str,
        input: &'a Value,
    ) -> BoxFuture<'a, Result<Outcome, Failure>> {
        async move {
            let Target::Command(command) = &table.tool.target else { return Err(WrongTarget.into()) };
            let exited = process::run(command, format!("{input}\n")).await?;
            Ok(match exited.failure(command) {
                Some(failure) => Outcome::failed(failure),
                None => Outcome { stderr: exited.last_words(), ..output::of_bytes(&exited.output) },
            })
        }
        .boxed()
    }
}
