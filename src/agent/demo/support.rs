//! The demo model's rules for the `support` agent.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};
use trace::{shorten, text_of};
use unicode_segmentation::UnicodeSegmentation;

use super::situation::{Move, Situation, call};

const ABILITIES: &str = "I am an offline demo model that follows a few rules, and I cannot handle that. I can:

- look up or compare orders: *Help me with order #123*
- answer questions on returns, shipping and warranty
- track a parcel (slowly), or refund an order (with your approval)
- think a cancellation through, step by step
- remember your name, and draw a chart of your orders

For real answers, restart with `--model openai:NAME`, `anthropic:NAME` or `gemini:NAME`.";
const MOST_ORDERS: usize = 8;

pub fn choose(it: &Situation) -> Option<Move> {
    if !it.has_tool("lookupOrder") {
        return None;
    }
    let state = it.state();
    let mut ids = order_ids(&it.text);
    let is_about_policy = it.mentions(&["return", "warrant", "polic", "shipping", "deliver", "broken", "lost"])
        && (ids.is_empty() || it.mentions(&["return"]));
    let names_an_order = !ids.is_empty();
    ids.dedup();
    ids.extend(state["conversation"]["lastOrderId"].as_str().filter(|_| !names_an_order));
    let name = ["call me ", "my name is "]
        .iter()
        .find_map(|lead| it.text.get(it.text.to_ascii_lowercase().find(lead)? + lead.len()..)?.unicode_words().next());

    Some(match ids.first().copied() {
        _ if name.is_some() && it.done.is_empty() => {
            call("set_state", json!({"scope": "user", "key": "name", "value": name}))
        }
        _ if name.is_some() => {
            Move::Say(format!("Noted, {}. I will remember that in your other conversations too.", name?))
        }
        _ if let Some((_, payload)) = it.text.split_once("Event order.shipped: ") => {
            match serde_json::from_str::<Value>(payload).ok().and_then(|payload| payload.get("orderId").cloned()) {
                Some(id) => announce(it, &text_of(&id)),
                None => Move::Say("I cannot tell which order has shipped: the event has no `orderId`.".into()),
            }
        }
        _ if it.mentions(&["chart", "draw", "plot", "graph"]) => {
            single(it, "drawChart", json!({}), |_| "Here are your orders by total.".into())
        }
        Some(id) if it.mentions(&["think", "cancel"]) => think_through(it, id),
        Some(id) if it.mentions(&["refund"]) && !is_about_policy => refund(it, id),
        Some(id) if it.mentions(&["track", "parcel", "slow"]) && !it.mentions(&["lost"]) => track(it, id),
        _ if is_about_policy || it.mentions(&["refund", "cancel"]) => {
            single(it, "search_knowledge", json!({"query": it.text}), quote_best_passage)
        }
        Some(_) if names_an_order || it.mentions(&["order", "status"]) => look_up(it, &ids),
        None if it.mentions(&["order", "track", "parcel"]) => {
            Move::Say("Which order do you mean? The samples are #123, #456 and #789.".into())
        }
        _ if it.mentions(&["name"])
            || it.lowered.unicode_words().any(|word| ["hello", "hi", "hey"].contains(&word)) =>
        {
            Move::Say(match state["user"]["name"].as_str() {
                Some(name) => format!("Hello, {name}! Ask me about an order, such as #123."),
                None => "Hello! I do not know your name yet. Ask me about an order, such as #123.".into(),
            })
        }
        _ if it.mentions(&["thank"]) => Move::Say("You are welcome!".into()),
        _ => Move::Say(ABILITIES.into()),
    })
}

/// A number after `#` or "order", or else one of three digits or more that is no amount.
fn order_ids(text: &str) -> Vec<&str> {
    static ID: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r"(?i)\$\s*[0-9][0-9.,]*|[0-9][0-9.,]*\s*(?:dollars?|usd|%)|(?:#|\border\s+)([0-9]{1,12})\b|([0-9]{3,12})",
        )
        .expect("the pattern is valid")
    });
    ID.captures_iter(text).filter_map(|found| Some(found.get(1).or(found.get(2))?.as_str())).take(MOST_ORDERS).collect()
}

fn refund(it: &Situation, id: &str) -> Move {
    static AMOUNT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\$\s*([0-9]+(?:[.,][0-9]+)*)|([0-9]+(?:[.,][0-9]+)*)\s*(?:dollars?|usd)")
            .expect("the pattern is valid")
    });
    let written = AMOUNT.captures(&it.lowered).and_then(|found| found.get(1).or(found.get(2)));
    let amount = written.and_then(|digits| digits.as_str().parse::<serde_json::Number>().ok());
    let has_other_number = it.lowered.replace(id, "").contains(|c: char| c.is_ascii_digit());
    let arguments = match amount {
        Some(amount) => json!({"orderId": id, "amount": amount}),
        None if has_other_number
            || it.mentions(&["half", "partial", "partly"])
            || ["part of", "some of"].iter().any(|words| it.lowered.contains(words)) =>
        {
            return Move::Say("I cannot work that refund out. Name one order, and the amount in dollars if it is a part: *Refund $10 of order #789*.".into());
        }
        None => json!({"orderId": id}),
    };
    single(it, "refundOrder", arguments, |refund| {
        if refund["refunded"] != true {
            return format!("The refund did not go through: {}", shorten(&text_of(refund), 500));
        }
        format!(
            "I refunded **${}** for order #{}. It should reach you within 5 working days.",
            field(refund, "amount"),
            field(refund, "orderId")
        )
    })
}

fn field(value: &Value, name: &str) -> String {
    value.get(name).map_or("?".into(), |field| text_of(field).into_owned())
}

fn single(it: &Situation, tool: &str, arguments: Value, answer: impl Fn(&Value) -> String) -> Move {
    match it.result_of(tool) {
        None => call(tool, arguments),
        Some(Ok(result)) => Move::Say(answer(result)),
        Some(Err(error)) => Move::Say(format!("Sorry, I could not do that. {error}")),
    }
}

fn quote_best_passage(found: &Value) -> String {
    let text = text_of(found);
    let best = text.split("\n\n---").next().and_then(|best| best.split_once("\n\n"));
    match best.and_then(|(head, passage)| Some((head.split('`').nth(1)?, passage))) {
        Some((source, passage)) => format!("{passage}\n\nSource: `{source}`"),
        None => format!("The help articles say: {text}"),
    }
}

fn describe(id: &str, order: &Value) -> String {
    let when = |key: &str| order[key].as_str().map(|when| format!(" {when}")).unwrap_or_default();
    match order["status"].as_str() {
        Some("shipped") => {
            let arrival = order["arrives"].as_str().map(|day| format!(" and should arrive {day}")).unwrap_or_default();
            format!("I found order **#{id}**. It was shipped{}{arrival}.", when("shipped"))
        }
        Some("delivered") => format!("I found order **#{id}**. It was delivered{}.", when("delivered")),
        Some(status) => format!("I found order **#{id}**. Its status is {status}."),
        None => format!("For order **#{id}** I found: {}", shorten(&text_of(order), 500)),
    }
}

fn look_up(it: &Situation, ids: &[&str]) -> Move {
    let found = it.done.iter().filter(|done| done.name == "lookupOrder");
    let found: Vec<_> = found
        .map(|done| {
            (
                done.result
                    .as_ref()
                    .ok()
                    .and_then(|order| order["id"].as_str())
                    .map_or_else(|| field(&done.arguments, "orderId"), Into::into),
                &done.result,
            )
        })
        .collect();
    Move::Say(match found.as_slice() {
        [] => return Move::Call(ids.iter().map(|id| ("lookupOrder".into(), json!({"orderId": id}))).collect()),
        [(id, Ok(order))] => describe(id, order),
        [(id, Err(error))] => {
            format!("Sorry, I could not look up order **#{id}**. {error} The sample orders are #123, #456 and #789.")
        }
        several => several.iter().fold(
            "Here they are:\n\n| Order | Status | Total |\n|---|---|--:|\n".into(),
            |table: String, (id, order)| match order {
                Ok(order) => table + &format!("| #{id} | {} | ${} |\n", field(order, "status"), field(order, "total")),
                Err(_) => table + &format!("| #{id} | not found | |\n"),
            },
        ),
    })
}

fn track(it: &Situation, id: &str) -> Move {
    if it.done.is_empty() {
        let notice = json!({"text": "One moment, I am asking the carrier."});
        return Move::Call(vec![("notifyCustomer".into(), notice), ("trackParcel".into(), json!({"orderId": id}))]);
    }
    single(it, "trackParcel", json!({"orderId": id}), |parcel| {
        format!("The carrier reports:\n\n```json\n{parcel:#}\n```")
    })
}

fn announce(it: &Situation, id: &str) -> Move {
    match it.result_of("lookupOrder") {
        Some(Ok(order)) if order["status"] != "shipped" => Move::Say(format!(
            "I cannot announce order **#{id}** as on its way: its status is {}.",
            field(order, "status")
        )),
        Some(Ok(order)) => {
            let text = format!(
                "Good news: order **#{id}** is on its way with {}.",
                order["carrier"].as_str().unwrap_or("our carrier")
            );
            single(it, "notifyCustomer", json!({"text": text}), |_| "Ask me if you would like to track it.".into())
        }
        _ => look_up(it, &[id]),
    }
}

fn think_through(it: &Situation, id: &str) -> Move {
    let Some(found) = it.result_of("lookupOrder") else {
        let thought = json!({
            "title": "Check the order first", "reasoning": format!("Order #{id} has probably shipped, and then it is too late to cancel."),
            "action": "Look the order up", "next_action": "continue", "confidence": 0.6,
        });
        return Move::Call(vec![("think".into(), thought), ("lookupOrder".into(), json!({"orderId": id}))]);
    };
    let Ok(order) = found else { return look_up(it, &[id]) };
    let (status, can_cancel) = (field(order, "status"), order["status"] == "processing");
    let analysis = json!({
        "title": if can_cancel { "Correct my assumption" } else { "Confirm my assumption" },
        "result": format!("The order is {status}."),
        "reasoning": if can_cancel { "I was wrong: it has not shipped, so it can still be cancelled." } else { "It has left us, so it cannot be cancelled." },
        "next_action": if can_cancel { "correct" } else { "final_answer" },
        "confidence": 0.95,
    });
    single(it, "analyze", analysis, |_| match can_cancel {
        true => format!("Order **#{id}** has not shipped yet, so you can cancel it at no cost."),
        false => format!("Order **#{id}** is already {status}, so it cannot be cancelled. You can return it instead."),
    })
}
