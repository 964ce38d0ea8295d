//! Gets a round's reply: from the upstream, from a recording, or from a model that the server asks itself.

use axum::http::{HeaderName, StatusCode};
use formats::{
    traffic::{self, is_stateful, system_prompt},
    wire::{Edit, Framing, Reply},
};
use futures::StreamExt;
use serde_json::{Value, json};
use trace::{Kind, Object, SpanUpdate, message::Request, shown};

use super::{Author, Exchange, Received};
use crate::{
    config::Model,
    journal::ModelCall,
    models::{self, Progress, Server},
    playback::{ModelChange, attribute, comparable},
    proxy::{
        headers,
        reading::Reading,
        source::{Refused, Source},
    },
};

const UNKNOWN_HISTORY: &str =
    "A request went on from a response that this proxy has not seen, so its earlier messages are not shown.";

/// What a round sends, and what its span says of that.
struct Question {
    request: Request,
    model: String,
    attributes: Object,
    warnings: Vec<String>,
    /// A copy of the request that only this round sends.
    rewritten: Option<(String, Value)>,
    /// What that copy needs.
    header: Option<(&'static str, &'static str)>,
    /// A model that the program's upstream cannot be asked for.
    elsewhere: Option<ModelChange>,
}

impl Exchange {
    pub(super) fn amend(&mut self) {
        let Some(body) = &mut self.body else { return };
        let mut is_changed = !self.amendments.is_empty();
        if is_changed {
            self.reporter.proxy.change(&self.reporter.secrets, |traffic| {
                traffic::amend(self.codec, body, &self.model, &self.amendments, &traffic.stored);
            });
        }
        // The provider now has them.
        if is_stateful(body) {
            self.amendments.clear();
        }
        // LangChain stops asking for a stream's usage once a base URL is set.
        let is_chat_stream = self.codec.api() == "chat" && self.framing == Framing::Events;
        if is_chat_stream && body["stream_options"].is_null() && self.target.upstream.is_openai() {
            body["stream_options"] = json!({"include_usage": true});
            self.hides_usage = true;
            is_changed = true;
        }
        if is_changed {
            self.note_changed_body();
        }
    }

    pub(super) fn note_changed_body(&mut self) {
        self.received = None;
        self.request = None;
        headers::forget_body(&mut self.target.headers);
    }

    /// Opens the round's model span, and begins to read what the source sends.
    pub async fn ask(&mut self) -> Result<Source, Refused> {
        let source = self.open_source().await;
        match &source {
            Ok(source) => self.reading = Reading::of(self.codec, source, self.framing),
            Err(refused) => self.reading.fail(refused.message.clone()),
        }
        source
    }

    async fn open_source(&mut self) -> Result<Source, Refused> {
        let proxy = self.proxy().clone();
        let mut question = self.question();
        let comparable = proxy.settings.rules.as_ref().map(|rules| comparable(&self.model, &question.request, rules));
        self.call.request_print = comparable.as_ref().and_then(|request| request.real_print.clone());
        if let Some((playback, comparable)) = proxy.settings.playback.as_ref().zip(comparable) {
            match playback.reply_to(&comparable) {
                Ok(Some((recorded, warning))) => {
                    question.warnings.extend(warning);
                    self.open_span(&mut question, Author::Recording);
                    return Ok(self.source_of(&recorded.call, recorded.response_id.clone()));
                }
                Ok(None) => self.rewrite(&mut question, playback),
                Err(miss) => {
                    self.open_span(&mut question, Author::Model);
                    return Err(Refused::new(StatusCode::BAD_REQUEST, miss));
                }
            }
        }
        let provider = question.elsewhere.as_ref().and_then(|change| change.provider.clone());
        let asks_for_demo =
            question.model == "demo" && (question.elsewhere.is_some() || self.target.upstream.is_maker());
        match (&provider, asks_for_demo) {
            (Some(provider), _) => self.ask_directly(Server::Provider(provider), question, Author::Model).await,
            (None, true) => {
                self.ask_directly(Server::Scripted(proxy.settings.demo.script), question, Author::Demo).await
            }
            (None, false) => self.ask_upstream(question).await,
        }
    }

    fn question(&mut self) -> Question {
        let body = self.body.as_ref().unwrap_or(&Value::Null);
        let mut request =
            self.request.take().unwrap_or_else(|| self.reporter.read_request(self.codec, body).unwrap_or_default());
        let mut warnings = Vec::new();
        if self.codec.api() == "responses" && body["store"] != false {
            self.call.messages = request.messages.clone();
        }
        if let Some(previous_id) = body["previous_response_id"].as_str()
            && !self
                .proxy()
                .change(&self.reporter.secrets, |traffic| traffic.stored.add_history(previous_id, &mut request))
        {
            warnings.push(UNKNOWN_HISTORY.into());
        }
        let upstream = &self.target.upstream;
        let mut attributes = Object::new();
        attributes.insert("gen_ai.provider.name".into(), upstream.provider.as_str().into());
        attributes.insert("server.address".into(), upstream.address().into());
        Question {
            request,
            model: self.model.clone(),
            attributes,
            warnings,
            rewritten: None,
            header: None,
            elsewhere: None,
        }
    }

    fn rewrite(&self, question: &mut Question, playback: &crate::playback::Playback) {
        let Some(body) = &self.body else { return };
        let prompt = system_prompt(&question.request);
        let instructions = playback.rewrite.instructions_for(&prompt, !self.steps.place.within.is_empty());
        let model = playback.rewrite.model_for(&self.model);
        let (mut path, mut body) = (self.target.path_and_query.clone(), body.clone());
        if let Some(instructions) = instructions {
            self.codec.edit_request(&mut body, &Edit::Instructions(instructions.into())).ok();
            question.request.set_instructions(instructions);
            question.attributes.insert(attribute::OWN_INSTRUCTIONS.into(), prompt.into());
        }
        if let Some(change) = model {
            self.codec.set_model(&mut path, &mut body, change.to.name());
            question.model = change.to.name().into();
            question.attributes.insert(attribute::OWN_MODEL.into(), self.model.as_str().into());
            if change.provider.is_some() || change.to == Model::Demo {
                question.attributes.insert("provider_model".into(), change.to.to_string().into());
                question.elsewhere = Some(change.clone());
            }
        }
        // A replay may have changed what came before the thinking that it played back, if only a date.
        if !playback.is_test() {
            question.header = self.codec.unbind_thinking(&mut body, &question.model);
        }
        if Some(&body) != self.body.as_ref() || path != self.target.path_and_query {
            question.rewritten = Some((path, body));
        }
    }

    fn open_span(&mut self, question: &mut Question, author: Author) {
        self.call.author = Some(author);
        let mut attributes = std::mem::take(&mut question.attributes);
        attributes.insert(attribute::ASKED_MODEL.into(), question.model.as_str().into());
        if author == Author::Demo {
            attributes.insert("provider_model".into(), Model::Demo.to_string().into());
        }
        let name = if question.model.is_empty() { "model" } else { &question.model };
        let opening = SpanUpdate {
            model: Some(question.model.clone()),
            input: self.body.as_ref().map(|_| shown::write_request(&question.request)),
            attributes: Some(attributes),
            warnings: std::mem::take(&mut question.warnings),
            reused: Some(true).filter(|_| author == Author::Recording),
            ..self.steps.opening("llm", Kind::Llm, name)
        };
        self.call.started_at = opening.started_at.unwrap_or_default();
        self.reporter.show(vec![opening]);
    }

    async fn ask_upstream(&mut self, mut question: Question) -> Result<Source, Refused> {
        let mut target = self.target.clone();
        if let Some((name, value)) = question.header {
            let values: Vec<String> = headers::text(&target.headers, name).into_iter().chain([value.into()]).collect();
            target.headers.extend(values.join(",").parse().ok().map(|value| (HeaderName::from_static(name), value)));
        }
        let body = match (question.rewritten.take(), self.received.take()) {
            (Some((path_and_query, body)), _) => {
                target.path_and_query = path_and_query;
                headers::forget_body(&mut target.headers);
                body.to_string().into()
            }
            (None, Some(Received::Whole(bytes))) => bytes.into(),
            (None, Some(Received::TooLarge(stream))) => stream,
            (None, None) => self.body.as_ref().unwrap_or(&Value::Null).to_string().into(),
        };
        self.open_span(&mut question, Author::Model);
        drop(question);
        target.send(Some(body)).await
    }

    async fn ask_directly(
        &mut self,
        server: Server<'_>,
        mut question: Question,
        author: Author,
    ) -> Result<Source, Refused> {
        self.open_span(&mut question, author);
        let mut exchange = std::pin::pin!(models::ask(server, &question.model, &question.request));
        loop {
            match exchange.next().await.expect("an exchange ends with its answer") {
                Progress::Wrote { reasoning, text } => {
                    self.steps.note_output();
                    self.steps.stream_texts(reasoning, text, &self.reporter);
                }
                Progress::Ended(answer) => {
                    if let Some(error) = answer.error {
                        return Err(Refused::new(StatusCode::BAD_REQUEST, error));
                    }
                    let model = answer.model.as_deref().unwrap_or(&question.model);
                    return Ok(self
                        .source_of(&ModelCall { usage: answer.usage, ..ModelCall::of(model, answer.message) }, None));
                }
                Progress::Started { .. } | Progress::Counted(_) | Progress::Retrying { .. } => {}
            }
        }
    }

    fn source_of(&self, call: &ModelCall, response_id: Option<String>) -> Source {
        let mut reply = Reply::of(&call.message, self.codec.api(), call.usage.unwrap_or_default());
        reply.model = Some(call.model.clone());
        reply.id = response_id.or_else(|| Some(format!("resp_{}", uuid::Uuid::new_v4().simple())));
        Source::of_reply(self.codec, self.framing, &reply)
    }
}
