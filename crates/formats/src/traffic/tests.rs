use trace::{
    Time,
    message::{Message, Part, Request, Role, ToolCall, ToolResult, ToolSpec},
};

use super::*;

fn request(messages: &[Message]) -> Request {
    let tool = ToolSpec { name: "find".into(), description: String::new(), parameters: serde_json::json!({}) };
    Request { messages: messages.to_vec(), tools: vec![tool], ..Request::default() }
}

fn call(id: &str) -> Message {
    let call = ToolCall { id: id.into(), name: "find".into(), arguments: "{}".into() };
    Message { role: Role::Assistant, parts: vec![Part::Call(call)] }
}

fn result(id: &str) -> Message {
    Message::of_result(ToolResult { call_id: id.into(), text: "found".into(), is_error: false })
}

fn exchange(tracker: &mut Tracker, messages: &[Message], reply: &Message) -> Begun {
    let now = Time::from_seconds(1_798_200_000.0);
    let bytes = serde_json::to_vec(messages).unwrap();
    let asked = Asked {
        request: &request(messages),
        bytes: &bytes,
        provider: "openai",
        previous_response_id: None,
        forces_tool: false,
        labels: &Labels::default(),
    };
    let begun = tracker.begin(&asked, now);
    let card = |call: &ToolCall| Card {
        span_id: call.id.clone(),
        call_id: call.id.clone(),
        name: call.name.clone(),
        ..Card::default()
    };
    let cards = reply.calls().map(card).collect();
    tracker.hand_over(
        begun.round,
        Handed { message: reply.clone(), response_id: None, cards, amendments: Vec::new() },
        now,
    );
    tracker.close(begun.round, Ending::Answer(reply.text()), now);
    begun
}

#[test]
fn results_go_on_with_their_own_turn_and_a_new_message_begins_the_next() {
    let tracker = &mut Tracker::new(Reach::Server, "seed".into());
    let (question, answer) = (Message::new(Role::User, "Where is it?"), Message::new(Role::Assistant, "Here."));
    let first = exchange(tracker, std::slice::from_ref(&question), &call("a"));
    let other = exchange(tracker, std::slice::from_ref(&question), &call("b"));
    assert_ne!(first.place.conversation_id, other.place.conversation_id);

    let mut history = vec![question, call("a"), result("a")];
    let second = exchange(tracker, &history, &answer);
    assert_eq!((&second.place.turn_id, second.answered.len()), (&first.place.turn_id, 1));
    assert_eq!(Vec::from_iter(tracker.open_turns()), [other.place.turn_id]);

    history.extend([answer.clone(), Message::new(Role::User, "And now?")]);
    let next = exchange(tracker, &history, &answer);
    assert_ne!(next.place.turn_id, first.place.turn_id);
    assert_eq!(next.place.conversation_id, first.place.conversation_id);
}

fn recorded(instructions: &str, message: &str) -> RecordedRequest {
    RecordedRequest::of(
        Some("m"),
        &request(&[Message::new(Role::System, instructions), Message::new(Role::User, message)]),
    )
}

#[test]
fn a_recording_answers_by_content_whatever_the_order_and_only_once() {
    let mut recordings = Recordings::new(vec![recorded("Help", "Order 1"), recorded("Help", "Order 2")]);
    assert_eq!(recordings.take(&recorded("Help", "Order 2")).unwrap().position, 1);
    assert!(matches!(recordings.take(&recorded("Help", "Order 2")), Err(Miss::Differs(_))));
}

#[test]
fn a_date_may_change_and_an_amount_may_not() {
    let original = || Recordings::new(vec![recorded("Today is 2026-12-30.", "Refund 20 dollars")]);
    let next_day = original().take(&recorded("Today is 2026-12-31.", "Refund 20 dollars")).unwrap();
    assert!(next_day.warning.unwrap().contains("2026-12-31"));
    assert!(original().take(&recorded("Today is 2026-12-30.", "Refund 90 dollars")).is_err());
}
