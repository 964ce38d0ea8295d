//! One request of a program, from its arrival until the program has its reply or hangs up.

mod asking;
mod results;

use std::sync::Arc;

use axum::body::Bytes;
use formats::{
    traffic::{self, Amendment, Asked, Card, Ending, Handed, Labels, PutBack},
    wire::{self, Codec, Framing, Reply, made_up_id},
};
use serde_json::{Value, json};
use tokio_util::task::task_tracker::TaskTrackerToken;
use trace::{
    SpanUpdate, Status,
    message::{Message, Request, Role},
    shown,
};

use super::{
    encoding::{Decoder, Unreadable},
    reading::{Reading, Trouble},
    secrets::Secrets,
    source::Target,
    state::Proxy,
    steps::{Reporter, Steps, card_step},
};
use crate::{
    journal::{Entry, ModelCall, StepId},
    live::now,
    models::ModelError,
    playback::attribute,
};

const HUNG_UP: &str = "The program stopped waiting for the model's reply.";
const GAVE_UP: &str = "The program stopped waiting, so this call did not run.";

pub enum Received {
    Whole(Bytes),
    TooLarge(reqwest::Body),
}

/// Who wrote a round's reply.
#[derive(Clone, Copy, PartialEq)]
enum Author {
    Model,
    Demo,
    Recording,
}

/// What is known of the round in progress.
#[derive(Default)]
struct Call {
    author: Option<Author>,
    started_at: trace::Time,
    request_print: Option<String>,
    /// The request's own messages, for a provider that may keep them.
    messages: Vec<Message>,
    has_ended: bool,
}

pub struct Exchange {
    pub reporter: Reporter,
    pub codec: &'static dyn Codec,
    pub framing: Framing,
    pub steps: Steps,
    pub reading: Reading,
    /// The proxy asked for the usage, which the program does not expect.
    pub hides_usage: bool,
    /// The calls that are shown as waiting, by the id of their card.
    pub waiting_cards: Vec<String>,
    target: Target,
    /// Until it is sent or changed.
    received: Option<Received>,
    /// `None` if it cannot be read.
    body: Option<Value>,
    model: String,
    /// The tools that were offered with their schemas, and whether there are others.
    tools: Vec<trace::message::ToolSpec>,
    has_unnamed_tools: bool,
    /// The program's own request, while nothing has changed it.
    request: Option<Request>,
    question: String,
    amendments: Vec<Arc<Amendment>>,
    call: Call,
    calls_handed: Option<usize>,
    is_closed: bool,
    _in_progress: TaskTrackerToken,
}

fn parse(received: &Received, target: &Target) -> Result<Value, Unreadable> {
    let Received::Whole(bytes) = received else { return Err(Unreadable::TooLarge) };
    let unpacked = Decoder::of(&target.headers)?.push(bytes)?;
    formats::parse_json(&formats::text::decode_lossy(&unpacked)).map_err(|error| Unreadable::Content(error.to_string()))
}

/// Whether the model must call one named tool, or the only one.
fn forces_tool(body: &Value, request: &Request) -> bool {
    let choice = &body["tool_choice"];
    let is_named = choice["name"].is_string() || choice["function"]["name"].is_string();
    let must_call = *choice == "required"
        || choice["type"] == "any"
        || body["toolConfig"]["functionCallingConfig"]["mode"] == "ANY";
    (is_named || must_call) && request.tools.len() == 1
}

impl Exchange {
    pub fn begin(
        proxy: Arc<Proxy>,
        codec: &'static dyn Codec,
        target: Target,
        mut labels: Labels,
        received: Received,
    ) -> Self {
        let secrets = Secrets::of(&target.headers, &target.url(), proxy.settings.rules.as_deref());
        let reporter = Reporter { proxy: proxy.clone(), secrets };
        let read = parse(&received, &target).and_then(|body| Ok((reporter.read_request(codec, &body)?, body)));
        let (request, body, problem) = match read {
            Ok((request, body)) => (request, Some(body), None),
            Err(problem) => (Request::default(), None, Some(problem)),
        };
        let json = body.as_ref().unwrap_or(&Value::Null);
        labels.project = labels.project.or(proxy.settings.project.clone());
        let kept_conversation = json["conversation"].as_str().or(json["conversation"]["id"].as_str());
        labels.conversation = labels.conversation.or(kept_conversation.map(Into::into));
        let asked = Asked {
            request: &request,
            bytes: if let Received::Whole(bytes) = &received { bytes } else { &[] },
            provider: &target.upstream.provider,
            previous_response_id: json["previous_response_id"].as_str(),
            forces_tool: forces_tool(json, &request),
            labels: &labels,
        };
        let arrived_at = now();
        let (begun, iteration_id) = proxy.change(&reporter.secrets, |traffic| {
            traffic.secrets = reporter.secrets.clone();
            let begun = traffic.tracker.begin(&asked, arrived_at);
            let iteration_id = traffic.tracker.span_of(begun.round);
            (begun, iteration_id)
        });
        let steps = Steps::new(begun.round, begun.place, iteration_id);
        if let Some(problem) = problem {
            let warning = format!("A request was passed on unread, since {problem}.");
            reporter.show(vec![SpanUpdate { warnings: vec![warning], ..steps.place.update(&steps.place.span_id) }]);
        }
        let mut amendments = begun.amendments;
        amendments
            .extend(begun.answered.iter().filter_map(|it| results::take(&reporter, it, arrived_at)).map(Arc::new));
        let question = request.messages.iter().rfind(|message| message.role == Role::User).map(Message::text);
        let mut exchange = Self {
            codec,
            framing: codec.read_framing(&target.path_and_query, json),
            model: codec.read_model(&target.path_and_query, json),
            has_unnamed_tools: body.is_none()
                || json["tools"].as_array().is_some_and(|all| all.len() > request.tools.len()),
            tools: request.tools.clone(),
            question: question.unwrap_or_default(),
            request: Some(request),
            reporter,
            steps,
            reading: Reading::empty(codec),
            hides_usage: false,
            waiting_cards: Vec::new(),
            target,
            received: Some(received),
            body,
            amendments,
            call: Call::default(),
            calls_handed: None,
            is_closed: false,
            _in_progress: proxy.exchanges.token(),
        };
        exchange.amend();
        exchange
    }

    pub fn proxy(&self) -> &Arc<Proxy> {
        &self.reporter.proxy
    }

    pub fn schema_of(&self, tool: &str) -> Option<Value> {
        self.tools.iter().find(|offered| offered.name == tool).map(|offered| offered.parameters.clone())
    }

    pub fn breakpoints(&self) -> Vec<String> {
        let proxy = self.proxy();
        let is_test = proxy.settings.playback.as_ref().is_some_and(|playback| playback.is_test());
        if is_test { Vec::new() } else { proxy.host.breakpoints(&self.steps.place.conversation_id) }
    }

    /// Whether a call in the reply might have to be held.
    pub fn may_hold(&self) -> bool {
        let settings = &self.proxy().settings;
        if self.tools.is_empty() && !self.has_unnamed_tools {
            return false;
        }
        let is_offered = |name: &String| self.has_unnamed_tools || self.tools.iter().any(|tool| tool.name == *name);
        settings.step_mode
            || settings.playback.as_ref().is_some_and(|playback| playback.steps_in())
            || self.breakpoints().iter().any(is_offered)
    }

    pub fn message_of(&self, reply: &Reply) -> Message {
        let mut unnamed = 0..;
        reply.message(self.codec.api(), &self.model, || made_up_id(unnamed.next().unwrap_or_default()))
    }

    pub fn is_from_recording(&self) -> bool {
        self.call.author == Some(Author::Recording)
    }

    /// A card for each call of the reply, none of which is shown yet.
    pub fn cards(&self, message: &Message) -> Vec<Card> {
        let playback = self.proxy().settings.playback.as_ref();
        let card = |(index, call): (usize, &trace::message::ToolCall)| {
            let arguments = call.parsed_arguments().unwrap_or_else(|_| call.arguments.as_str().into());
            Card {
                span_id: self.steps.id(&card_step(index)),
                call_id: call.id.clone(),
                name: call.name.clone(),
                recording: playback.and_then(|playback| playback.take_tool(&call.name, &arguments)),
                arguments,
                ..Card::default()
            }
        };
        message.calls().enumerate().map(card).collect()
    }

    pub fn stream_texts(&mut self) {
        let reply = &self.reading.reply;
        if reply.has_output() && !self.call.has_ended && !self.is_from_recording() {
            self.steps.note_output();
            self.steps.stream_texts(reply.reasoning(), reply.text(), &self.reporter);
        }
    }

    /// For a reply that nobody steps in on. Some servers say more than once that it has ended.
    pub fn hand_over_as_it_is(&mut self) {
        if self.reading.reply.ending.is_none() {
            return;
        }
        let reply = self.reading.reply.clone();
        let message = self.message_of(&reply);
        if self.calls_handed == Some(message.calls().count()) {
            return;
        }
        let cards = self.cards(&message);
        if !cards.is_empty() {
            self.stream_texts();
        }
        let openings = cards.iter().enumerate().map(|(index, card)| self.steps.card_opening(index, card)).collect();
        self.reporter.show(openings);
        self.hand_over(&reply, cards, None);
    }

    /// `reply` is what the program has once this exchange is over.
    pub fn hand_over(&mut self, reply: &Reply, cards: Vec<Card>, truth: Option<(Vec<Message>, Vec<usize>)>) {
        let message = self.message_of(reply);
        self.calls_handed = Some(message.calls().count());
        self.waiting_cards.clear();
        let mut amendments = self.amendments.clone();
        if let Some((truth, withheld)) = truth {
            let put_back = PutBack { handed: message.clone(), question: self.question.clone(), truth, withheld };
            amendments.push(Arc::new(Amendment::PutBack(put_back)));
        }
        let real_id = self.reading.reply.id.clone();
        if let Some((handed, real)) = reply.id.clone().zip(real_id.clone()).filter(|(handed, real)| handed != real) {
            amendments.push(Arc::new(Amendment::ResponseId { handed, real }));
        }
        let body = self.body.as_ref().filter(|body| self.codec.api() == "responses" && body["store"] != false);
        let mut exchanged = std::mem::take(&mut self.call.messages);
        exchanged.push(self.message_of(&self.reading.reply));
        let handed = Handed { message, response_id: reply.id.clone(), cards, amendments };
        self.proxy().change(&self.reporter.secrets, |traffic| {
            if let Some(body) = body {
                let mut whole = self.codec.write_whole(reply);
                whole["id"] = real_id.into();
                traffic.stored.keep(&whole, body["previous_response_id"].as_str(), exchanged);
            }
            traffic.tracker.hand_over(self.steps.round, handed, now());
        });
    }

    /// Why the round's reply is no answer, if it is not.
    fn failure(&self) -> Option<String> {
        let reply = &self.reading.reply;
        match (&self.reading.trouble, &reply.ending) {
            (Some(Trouble::Failed(sentence)), _) => Some(sentence.clone()),
            (_, Some(wire::Ending::TokenLimit)) => {
                Some("The reply stopped at its token limit, so it is not whole.".into())
            }
            (_, Some(ending)) => ModelError::of_ending(ending, reply.finish_reason.as_deref()).map(|it| it.to_string()),
            (_, None) => None,
        }
    }

    /// Ends the spans of the round's model call.
    pub fn end_call(&mut self) {
        let failure = self.failure();
        self.end_call_as(if failure.is_some() { Status::Error } else { Status::Ok }, failure);
    }

    fn end_call_as(&mut self, status: Status, error: Option<String>) {
        if std::mem::replace(&mut self.call.has_ended, true) || self.call.author.is_none() {
            return;
        }
        let message = self.message_of(&self.reading.reply);
        let reply = &self.reading.reply;
        let usage = reply.usage.normalized();
        let text_status = if status == Status::Ok { Status::Ok } else { Status::Incomplete };
        let mut updates = self.steps.text_endings(reply.reasoning(), reply.text(), text_status, &self.reporter);
        let mut ending = SpanUpdate {
            status: Some(status),
            ended_at: Some(now()),
            error: error.clone(),
            // With these, the ids below are stored as the proxy's, and as seen at the call's start.
            proxied: Some(true),
            started_at: Some(self.call.started_at),
            model: reply.model.clone(),
            usage,
            cost_usd: reply.cost_usd,
            ttft_ms: self.steps.ttft_ms.filter(|_| self.reading.is_stream),
            output: Some(shown::write_message(&message))
                .filter(|_| !message.parts.is_empty() || reply.ending.is_some()),
            attributes: json!({attribute::RESPONSE_ID: reply.id, "finish_reason": reply.finish_reason})
                .as_object()
                .cloned(),
            provider_ids: reply.id.iter().cloned().chain(message.calls().take(1).map(|call| call.id.clone())).collect(),
            warnings: self.warning(usage.is_some()).into_iter().collect(),
            ..self.steps.update("llm")
        };
        ending.provider_ids.retain(|id| !wire::is_made_up(id));
        ending.attributes.iter_mut().for_each(|attributes| attributes.retain(|_, value| !value.is_null()));
        if let Some(usage) = usage.filter(|_| self.call.author == Some(Author::Demo)) {
            ending.cost_usd = Some(self.proxy().settings.demo.rate.cost(&usage).total_usd());
            ending.simulated = Some(true);
        }
        let step = StepId::of_span(&ending.id);
        updates.push(ending);
        if self.is_from_recording() {
            updates.iter_mut().for_each(|update| update.reused = Some(true));
        }
        self.reporter.show(updates);
        if reply.ending.is_some() {
            let model = reply.model.as_deref().unwrap_or(&self.model);
            let request_print = self.call.request_print.clone();
            self.reporter.record(|| {
                Entry::Model(step, ModelCall { usage, error, request_print, ..ModelCall::of(model, message) })
            });
        }
    }

    fn warning(&self, has_usage: bool) -> Option<String> {
        if let Some(Trouble::Unreadable(problem)) = &self.reading.trouble {
            return Some(format!("A reply was passed on unread, since {problem}."));
        }
        if has_usage || self.reading.reply.ending.is_none() || self.is_from_recording() {
            return None;
        }
        let body = self.body.as_ref()?;
        let was_not_asked =
            self.codec.api() == "chat" && body["stream"] == true && body["stream_options"]["include_usage"] != true;
        Some(match was_not_asked {
            true => "Some tokens are unknown, since the program did not ask for a stream's usage. Set `stream_options.include_usage`, or `stream_usage=True` in LangChain.".into(),
            false => "Some tokens are unknown, since a reply came with no usage.".into(),
        })
    }

    /// The model is asked again, with the exchange that the program never sees.
    pub fn go_on_with(&mut self, exchange: &[Message]) -> bool {
        let Some(body) = &mut self.body else { return false };
        traffic::follow_up(self.codec, body, &self.model, exchange);
        let (round, iteration_id) = self.reporter.proxy.change(&self.reporter.secrets, |traffic| {
            let round = traffic.tracker.next_round(self.steps.round, now());
            (round, traffic.tracker.span_of(round))
        });
        self.steps = Steps::new(round, self.steps.place.clone(), iteration_id);
        self.reading = Reading::empty(self.codec);
        self.call = Call::default();
        self.note_changed_body();
        true
    }

    /// The program has all that it will get.
    pub fn close(&mut self) {
        self.end_call();
        let answer = || Ending::Answer(self.reading.reply.text());
        self.close_as(self.failure().map_or_else(answer, |error| Ending::Short(Status::Error, error)));
    }

    /// The program gets none of the reply's calls. `cause` is a sentence.
    pub fn abandon(&mut self, status: Status, cause: &str) {
        let ending = |id: String| SpanUpdate {
            status: Some(Status::Cancelled),
            ended_at: Some(now()),
            error: Some(cause.into()),
            ..self.steps.place.update(&id)
        };
        self.reporter.show(std::mem::take(&mut self.waiting_cards).into_iter().map(ending).collect());
        self.end_call_as(status, Some(cause.into()));
        self.close_as(Ending::Short(status, cause.into()));
    }

    fn close_as(&mut self, ending: Ending) {
        if !std::mem::replace(&mut self.is_closed, true) {
            self.proxy()
                .change(&self.reporter.secrets, |traffic| traffic.tracker.close(self.steps.round, ending, now()));
        }
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        match self.calls_handed {
            _ if self.is_closed => {}
            Some(_) => self.close(),
            None => self.abandon(Status::Cancelled, if self.waiting_cards.is_empty() { HUNG_UP } else { GAVE_UP }),
        }
    }
}

impl Reporter {
    /// With the items that the request only refers to.
    fn read_request(&self, codec: &dyn Codec, body: &Value) -> Result<Request, Unreadable> {
        let with_items = self.proxy.change(&self.secrets, |traffic| traffic.stored.body_with_items(body));
        codec.read_request(with_items.as_ref().unwrap_or(body)).map_err(|error| Unreadable::Content(error.to_string()))
    }
}
