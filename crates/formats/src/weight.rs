//! How much memory a text will take once it is parsed, judged before it is. A small JSON value takes many times
//! its length.

use serde_json::Value;

/// Text is copied on its way to the store.
const BYTE: usize = 5;
const LIST_OR_OBJECT: usize = 220;
const ITEM: usize = 110;
const KEY: usize = 60;
/// A protobuf field has a tag and a length, and the shortest have both below the printable characters.
const FIELD_PART: usize = 60;

/// No one span or record may weigh more.
pub const HEAVIEST: usize = 512 << 20;

static WEIGHTS: [u8; 256] = {
    let mut weights = [0; 256];
    let mut byte = 0;
    while byte < 256 {
        let extra = match byte as u8 {
            b'{' | b'[' => LIST_OR_OBJECT,
            b',' => ITEM,
            b':' => KEY,
            ..b' ' => FIELD_PART,
            _ => 0,
        };
        weights[byte] = (BYTE + extra) as u8;
        byte += 1;
    }
    weights
};

/// In bytes. Signs within strings count too, since senders write JSON into strings, and it is unpacked.
pub fn weight_of(text: &[u8]) -> usize {
    text.iter().map(|&byte| usize::from(WEIGHTS[usize::from(byte)])).sum()
}

/// About the weight of the value's JSON.
pub fn weight_of_value(value: &Value) -> usize {
    match value {
        Value::String(text) => weight_of(text.as_bytes()),
        Value::Array(items) => LIST_OR_OBJECT + items.iter().map(|item| ITEM + weight_of_value(item)).sum::<usize>(),
        Value::Object(fields) => {
            let field = |(key, value): (&String, &Value)| ITEM + KEY + BYTE * key.len() + weight_of_value(value);
            LIST_OR_OBJECT + fields.iter().map(field).sum::<usize>()
        }
        _ => 0,
    }
}
