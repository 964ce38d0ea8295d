//! The limits on one span, and its redaction.

use formats::rules::{Identity, Pseudonyms, Redactor};
use serde_json::Value;
use trace::{Kind, Score, SpanUpdate, score::BadScore, shorten};

use super::jobs::Receipt;

const LONGEST_ID: usize = 256;
const LARGEST_PAYLOAD: usize = 48 << 20;
/// JSON nested deeper is kept as text, which leaves room for the objects that it is stored and served in.
const DEEPEST_JSON: usize = 100;
const PRIVATE_KEY: &str = "$serde_json::private::";

#[derive(Debug, thiserror::Error)]
enum Rejection {
    #[error("a span's `{0}` must be 1 to {LONGEST_ID} bytes with no control characters")]
    Id(&'static str),
    #[error("the span {0} holds more than {limit} MiB", limit = LARGEST_PAYLOAD >> 20)]
    TooLarge(String),
}

pub(super) struct Gate<'a> {
    pub redactor: &'a Redactor,
    pub pseudonyms: &'a Pseudonyms,
}

pub fn is_valid_id(id: &str) -> bool {
    (1..=LONGEST_ID).contains(&id.len()) && !id.contains(char::is_control)
}

impl Gate<'_> {
    pub fn admit_all(&self, mut updates: Vec<SpanUpdate>, receipt: &mut Receipt) -> Vec<SpanUpdate> {
        updates.retain_mut(|update| self.admit(update).map_err(|reason| receipt.reject(reason.to_string())).is_ok());
        updates
    }

    pub fn admits(&self, update: &mut SpanUpdate) -> bool {
        self.admit(update).is_ok()
    }

    fn admit(&self, update: &mut SpanUpdate) -> Result<(), Rejection> {
        if update.prepared.is_some() {
            return Ok(());
        }
        let parent_id = update.parent_id.as_ref().filter(|id| !id.is_empty());
        for (field, id) in [("turn_id", Some(&update.turn_id)), ("id", Some(&update.id)), ("parent_id", parent_id)] {
            if id.is_some_and(|id| !is_valid_id(id)) {
                return Err(Rejection::Id(field));
            }
        }
        update.same_turn_as.retain(|id| is_valid_id(id));
        update.provider_ids.retain(|id| is_valid_id(id));
        update.warnings.iter_mut().for_each(|warning| self.redactor.string(warning));
        self.mask_ids(update);
        for score in std::mem::take(&mut update.scores) {
            match self.admit_score(score) {
                Ok(score) => update.scores.push(score),
                Err(cause) => update.warnings.push(format!("A score was left out: {cause}.")),
            }
        }
        let image_bytes: usize = update.images.iter().flatten().map(|image| image.data.len()).sum();
        if self.mask_values(update) + self.mask_texts(update) + image_bytes > LARGEST_PAYLOAD {
            return Err(Rejection::TooLarge(shorten(&update.id, 40)));
        }
        Ok(())
    }

    pub fn admit_score(&self, mut score: Score) -> Result<Score, BadScore> {
        self.redactor.name(&mut score.name);
        self.redactor.optional_text(&mut score.comment);
        if let Some(Value::String(text)) = &mut score.value {
            self.redactor.string(text);
        }
        // Masked alike, two authors would replace each other's scores.
        score.author = score.author.map(|author| self.pseudonyms.stored(Identity::User, &author, self.redactor));
        score.settled()
    }

    fn mask_ids(&self, update: &mut SpanUpdate) {
        const HASH_CHARS: usize = 16;
        for (identity, id) in
            [(Identity::User, &mut update.user_id), (Identity::Conversation, &mut update.conversation_id)]
        {
            let Some(id) = id else { continue };
            *id = self.pseudonyms.stored(identity, id, self.redactor);
            // Merely cut short, two long ids could become one.
            if id.chars().count() > LONGEST_ID {
                let hash = blake3::hash(id.as_bytes()).to_hex();
                *id = format!("{}{}", shorten(id, LONGEST_ID - HASH_CHARS - 1), &hash[..HASH_CHARS]);
            }
        }
    }

    /// Returns their size.
    fn mask_values(&self, update: &mut SpanUpdate) -> usize {
        let mut values = vec![&mut update.input, &mut update.output];
        if let Some(decision) = update.decision.as_deref_mut() {
            values.extend([&mut decision.input, &mut decision.original_input, &mut decision.output]);
            self.redactor.optional_text(&mut decision.reason);
        }
        if let Some(pause) = update.pause.as_deref_mut() {
            values.extend([&mut pause.schema, &mut pause.output_schema, &mut pause.suggested_output]);
            self.redactor.optional_text(&mut pause.reason);
        }
        let mut size = 0;
        for value in values.into_iter().flatten().chain(update.message_pieces.values_mut()) {
            self.redactor.value(value);
            size += measure(value, 0);
        }
        for attributes in [&mut update.attributes, &mut update.metadata].into_iter().flatten() {
            self.redactor.fields(attributes);
            size += attributes.values_mut().map(|value| measure(value, 0)).sum::<usize>();
        }
        size
    }

    /// Returns their size.
    fn mask_texts(&self, update: &mut SpanUpdate) -> usize {
        let mut names = vec![
            &mut update.project,
            &mut update.environment,
            &mut update.agent,
            &mut update.model,
            &mut update.release,
            &mut update.prompt,
        ];
        let mut texts =
            vec![&mut update.note, &mut update.error, &mut update.thought, &mut update.task, &mut update.exit_reason];
        // Other spans may be named after their content, such as a URL or a thought.
        if matches!(update.kind, Some(Kind::Tool | Kind::Knowledge | Kind::Llm | Kind::Agent)) {
            names.push(&mut update.name);
        } else {
            texts.push(&mut update.name);
        }
        let mut size = 0;
        for name in names.into_iter().flatten() {
            self.redactor.name(name);
            size += name.len();
        }
        for text in texts.into_iter().flatten().chain(update.tags.iter_mut().flatten()) {
            self.redactor.string(text);
            size += text.len();
        }
        size
    }
}

/// Roughly the value's size in bytes. On the way, it changes what could not be read back.
fn measure(value: &mut Value, depth: usize) -> usize {
    if depth >= DEEPEST_JSON && (value.is_array() || value.is_object()) {
        *value = value.to_string().into();
    }
    // serde_json would take an object with one of its own private keys for something else, and fail to read it back.
    if let Value::Object(fields) = value
        && fields.keys().any(|key| key.starts_with(PRIVATE_KEY))
    {
        let rename =
            |(key, field): (String, Value)| (if key.starts_with(PRIVATE_KEY) { format!("_{key}") } else { key }, field);
        *fields = std::mem::take(fields).into_iter().map(rename).collect();
    }
    match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter_mut().map(|item| 1 + measure(item, depth + 1)).sum(),
        Value::Object(fields) => fields.iter_mut().map(|(key, field)| key.len() + measure(field, depth + 1)).sum(),
        Value::Number(number) => number.as_str().len(),
        Value::Bool(_) | Value::Null => 4,
    }
}

/// Keeps a value that is stored outside a span readable.
pub fn flatten_deep(value: &mut Value) {
    measure(value, 0);
}
