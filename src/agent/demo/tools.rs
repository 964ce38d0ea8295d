//! The demo agents' tools, over small tables of sample data.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use trace::Image;

use super::chart;
use crate::{
    config::DemoTool,
    journal::{Outcome, State},
};

const ORDERS: &str = r#"[
    {"id": "123", "status": "shipped", "shipped": "yesterday", "arrives": "on Monday", "carrier": "DHL", "total": 84.50,
     "items": [{"sku": "LAMP-01", "name": "Desk lamp", "quantity": 1}, {"sku": "BULB-04", "name": "Warm bulb", "quantity": 4}]},
    {"id": "456", "status": "processing", "total": 129.00, "items": [{"sku": "LAMP-07", "name": "Floor lamp", "quantity": 1}]},
    {"id": "789", "status": "delivered", "delivered": "last week", "carrier": "UPS", "total": 39.90,
     "items": [{"sku": "SHADE-02", "name": "Linen shade", "quantity": 2}]}
]"#;
/// Name, sector, focus, contact and number of learners.
const COMPANIES: [(&str, &str, &str, &str, u32); 4] = [
    ("Example Learning", "edtech", "adaptive maths practice", "sales@learning.example", 120_000),
    ("Sample Tutors", "edtech", "personalised tutoring", "hello@tutors.example", 45_000),
    ("Demo Campus", "edtech", "course administration", "info@campus.example", 300_000),
    ("Test Freight", "logistics", "route planning", "team@freight.example", 0),
];
/// A pause long enough to see each card running.
const QUICK: Duration = Duration::from_millis(150);
const SLOW: Duration = Duration::from_secs(7);

#[derive(Debug, thiserror::Error)]
pub enum DemoError {
    #[error("There is no order #{0}.")]
    NoOrder(String),
    #[error("Order #{0} has not shipped yet.")]
    NotShipped(String),
    #[error("That is more than the order's total of ${0}.")]
    MoreThanTotal(Value),
}

pub async fn run_tool(tool: DemoTool, arguments: &Value, state: &State) -> Result<Outcome, DemoError> {
    tokio::time::sleep(if tool == DemoTool::TrackParcel { SLOW } else { QUICK }).await;
    let orders: Vec<Value> = serde_json::from_str(ORDERS).expect("the samples are JSON");
    let id = arguments["orderId"].as_str().unwrap_or_default().trim().trim_start_matches('#');
    let order = orders.iter().find(|order| order["id"] == id).ok_or_else(|| DemoError::NoOrder(id.into()));
    let sector = arguments["sector"].as_str().unwrap_or_default().to_lowercase();
    let companies = COMPANIES.iter().filter(|company| sector.replace([' ', '-'], "").contains(company.1));

    let mut outcome = Outcome::default();
    match tool {
        DemoTool::LookupOrder => {
            outcome.result = order?.clone();
            outcome.state.conversation.insert("lastOrderId".into(), id.into());
        }
        DemoTool::TrackParcel => {
            let order = order?;
            let carrier = order.get("carrier").ok_or_else(|| DemoError::NotShipped(id.into()))?;
            let place = if order["status"] == "delivered" { "your door" } else { "the regional depot" };
            outcome.result = json!({"orderId": id, "carrier": carrier, "lastSeenAt": place});
            let tracked = state.bot.get("parcelsTracked").and_then(Value::as_u64).unwrap_or(0);
            outcome.state.bot.insert("parcelsTracked".into(), tracked.saturating_add(1).into());
        }
        DemoTool::RefundOrder => {
            let total = &order?["total"];
            let amount = arguments.get("amount").unwrap_or(total);
            if amount.as_f64() > total.as_f64() {
                return Err(DemoError::MoreThanTotal(total.clone()));
            }
            outcome.result = json!({"orderId": id, "amount": amount, "refunded": true});
            outcome.state.conversation.insert("lastRefund".into(), json!({"orderId": id, "amount": amount}));
        }
        DemoTool::NotifyCustomer => {
            outcome.result = "Sent.".into();
            outcome.message = arguments["text"].as_str().map(Into::into);
        }
        DemoTool::DrawChart => {
            let bar = |order: &Value| Some((format!("#{}", order["id"].as_str()?), order["total"].as_f64()?));
            let svg = chart::bars("Orders by total", &orders.iter().filter_map(bar).collect::<Vec<_>>());
            outcome.result = format!("A bar chart of {} orders.", orders.len()).into();
            outcome.images.push(Image { mime_type: "image/svg+xml".into(), data: BASE64_STANDARD.encode(svg) });
        }
        DemoTool::FindCompanies => {
            let row = |&(name, _, focus, contact, _): &(&str, &str, &str, &str, u32)| {
                let mut row = json!({"Company": name, "Focus": focus});
                if arguments["withContacts"] == true {
                    row["Contact"] = contact.into();
                }
                row
            };
            outcome.result = companies.map(row).collect();
        }
        DemoTool::ScoreCompanies => {
            let fit = |focus: &str| if focus.contains("adaptive") || focus.contains("personalised") { 70 } else { 20 };
            let mut scored: Vec<_> = companies
                .map(|&(name, _, focus, contact, learners)| (fit(focus) + learners / 10_000, name, contact))
                .collect();
            scored.sort_by(|a, b| b.cmp(a));
            outcome.result = scored
                .iter()
                .map(|(score, name, contact)| json!({"Company": name, "Score": score, "Contact": contact}))
                .collect();
        }
    }
    Ok(outcome)
}
