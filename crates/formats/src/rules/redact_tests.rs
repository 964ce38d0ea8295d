use regex::Regex;
use serde_json::{Value, json};
use trace::{
    MASK,
    message::{Message, Opaque, Part, Role, ToolCall},
    shown,
};

use super::*;

const SECRET: &str = "Zq81mXv0Lr52Tt9aBc34De56";

/// `%` stands for the secret.
const SPELLINGS: [&str; 33] = [
    "sk-%",
    "glpat-%",
    "hf_%",
    "Bearer %",
    "https://hooks.slack.com/services/T00/B00/%",
    "/a?x=1&api_key=%&y=2",
    "/a?key=%",
    "/a?sig=%",
    "db://me:%@host",
    "db://me:p@%@host",
    "redis://:%@host",
    "API_KEY=%",
    "GITHUB_TOKEN=%",
    "PASSWORD=p@ss!%",
    "password=abcdefgh!%",
    "password: %",
    "password: p@ss#%",
    "api_key = \"%\"",
    "{ apiKey: '%' }",
    "aws_secret_access_key = %",
    "Server=db;Pwd=%;Database=shop",
    "mysql --password %",
    "os.environ[\"DB_PASSWORD\"] = \"%\"",
    "password := \"%\"",
    ":password => '%'",
    "password = \"two words %\"",
    "Authorization: Basic %",
    "X-Auth-Token: %",
    "Cookie: theme=dark; session=%\n",
    r#"{"password": "a\"b'%"}"#,
    r#"{\"password\": \"%\"}"#,
    r#"{\"password\": \"a\\\"%\"}"#,
    "{'reset_token': '%'}",
];

fn with_patterns(patterns: &[&str]) -> Redactor {
    Redactor::new(patterns.iter().map(|pattern| Regex::new(pattern).unwrap()).collect(), Vec::new())
}

fn masked(redactor: &Redactor, mut value: Value) -> Value {
    redactor.value(&mut value);
    value
}

#[test]
fn a_credential_is_masked_however_it_is_written_and_however_it_is_cut_into_pieces() {
    let redactor = Redactor::default();
    for spelling in SPELLINGS {
        let text = format!("use {} now", spelling.replace('%', SECRET));
        let whole = redactor.text(&text);
        assert!(whole.contains(MASK) && whole.ends_with(" now") && !whole.contains(&SECRET[20..]), "{whole}");
        assert_eq!(redactor.text(&whole), whole);
        for end in 0..=text.len() {
            assert!(!redactor.unfinished_text(&text[..end]).contains(&SECRET[..2]), "{}", &text[..end]);
        }
    }
}

#[test]
fn only_the_value_is_masked() {
    for (text, wanted) in [
        ("Server=db;Pwd=a;b!;Database=shop", "Server=db;Pwd=[redacted];Database=shop"),
        ("user: me\npassword: correcthorse\nport: 1", "user: me\npassword: [redacted]\nport: 1"),
        ("connect(password='x', port=1)", "connect(password='[redacted]', port=1)"),
        ("curl -H 'Authorization: Bearer abc123def' x", "curl -H 'Authorization: Bearer [redacted]' x"),
    ] {
        assert_eq!(Redactor::default().text(text), wanted);
    }
}

#[test]
fn what_cannot_be_a_credential_stays() {
    let plain = json!({
        "texts": [
            "The bearer of this task-oriented-and-rather-long-name forgot the password: reset it.",
            "/browse?key=PROJ-123", "/page?key=user-settings-page", "hf_transformers_pipeline_v2",
            "Authorization: required", "Enter your password:\nthen go on", "api_key = os.environ[\"KEY\"]",
            "Client(api_key=api_key)", "def login(password: str) -> None", "token = get_token()", "PWD=/home/me",
            "Authorization: Bearer ${SHOP_TOKEN}", "if password == other", "the key: patience", "?page_token=Ab12Cd34Ef",
        ],
        "tools": ["reset-password", "email"],
        "token": "ETH", "cookie": {"type": "string", "enum": ["oat"]}, "cookies": {"oatmeal": 12}, "is_secret": "no",
        "input_tokens": 12, "max_tokens": "100", "properties": {"password": {"type": "string", "title": "Password"}},
        "nextPageToken": SECRET, "time_to_first_token": 1234.5, "sort_key": "name", "credentials": "include",
    });
    assert_eq!(masked(&Redactor::default(), plain.clone()), plain);
}

#[test]
fn everything_under_a_secrets_name_is_masked() {
    for name in ["reset_token", "hf_token", "passphrase", "credentials", "signing_key", "clientSecret", "X-Api-Key"] {
        assert_eq!(masked(&Redactor::default(), json!({name: "x1"})), json!({name: MASK}));
    }
    let value =
        json!({"password": {"new": "a", "old": [482_913], "is_set": true}, "token": "481923", "a": {"token": 7}});
    let wanted = json!({"password": {"new": MASK, "old": [MASK], "is_set": true}, "token": MASK, "a": {"token": 7}});
    assert_eq!(masked(&Redactor::default(), value), wanted);
}

#[test]
fn json_in_a_string_is_masked_like_any_other_and_stays_json() {
    let secret =
        json!({"token": "abcdefgh", "card": 4_111_111_111_111_111_u64, "set": {"key": "password", "value": "x"}});
    let message = json!({"content": format!("{secret:#}\nEdited."), "plain": "{\"token\" : 7 }"});
    let within = json!({"token": MASK, "card": MASK, "set": {"key": "password", "value": MASK}});
    let wanted = json!({"content": format!("{within}\nEdited."), "plain": "{\"token\" : 7 }"});
    assert_eq!(masked(&with_patterns(&[r"\d{16}"]), message), wanted);
}

#[test]
fn keys_that_mask_alike_keep_their_own_values() {
    let value = masked(&with_patterns(&[r"\w+@shop"]), json!({"a@shop": 1, "b@shop": 2}));
    assert_eq!(value, json!({MASK: 1, "[redacted] 2": 2}));
}

#[test]
fn a_pattern_touches_no_id_name_or_signature() {
    let redactor = with_patterns(&["[A-Za-z0-9]{24,}"]);
    let thinking = |text: &str| {
        let json = json!({"type": "thinking", "thinking": text, "signature": SECRET}).to_string();
        Part::Opaque(Opaque { api: "anthropic".into(), model: None, json })
    };
    let call = Part::Call(ToolCall { id: format!("call_{SECRET}"), name: SECRET.into(), arguments: "{}".into() });
    let message = Message { role: Role::Assistant, parts: vec![thinking("Hm."), call] };
    let mut same = message.clone();
    redactor.message(&mut same);
    assert_eq!(same, message);
    assert_eq!(masked(&redactor, shown::write_message(&message)), shown::write_message(&message));

    let mut dropped = Message { role: Role::Assistant, parts: vec![thinking(SECRET)] };
    redactor.message(&mut dropped);
    assert!(matches!(&dropped.parts[0], Part::Opaque(opaque) if opaque.json.is_empty()));
}

#[test]
fn an_id_becomes_a_pseudonym_that_is_each_stores_own_and_stays_itself() {
    let redactor = with_patterns(&[r"[a-z]{12,}|\w+@shop"]);
    let [ours, theirs] = [1, 2].map(|byte| Pseudonyms::new([byte; 32], Vec::new()));
    let stored = ours.stored(Identity::User, "a@shop", &redactor);
    assert_ne!(stored, theirs.stored(Identity::User, "a@shop", &redactor));
    assert_ne!(stored, ours.stored(Identity::User, "b@shop", &redactor));
    assert_eq!(ours.stored(Identity::User, &stored, &redactor), stored);
    assert_eq!(ours.stored(Identity::User, "plain", &redactor), "plain");
    let moved = Pseudonyms::new([2; 32], vec![[1; 32]]);
    assert!(moved.aliases(Identity::User, "a@shop", &redactor).contains(&stored));
}
