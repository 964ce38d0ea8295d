//! Turning a file's bytes into text, and text into words.

use std::borrow::Cow;

use unicode_normalization::{IsNormalized, UnicodeNormalization, is_nfc_quick};

const LONGEST_WORD: usize = 64;
/// ASCII with no space for this long is base64 or the like.
const LONGEST_RUN: usize = 2_000;

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[error("it is neither UTF-8 nor UTF-16 with a byte-order mark; save it as UTF-8")]
pub struct UnknownEncoding;

/// Reads UTF-8, or UTF-16 where a byte-order mark says so. The mark is left out.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, UnknownEncoding> {
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(bytes);
    if is_damaged { Err(UnknownEncoding) } else { Ok(text) }
}

/// The same for what a program sends, where a bad byte becomes `�` so that the rest is not lost.
pub fn decode_lossy(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// Ends every line with LF, whether it had CRLF or CR.
pub fn with_plain_line_ends(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// A letter and its accent as one character, however they were typed.
pub fn composed(text: &str) -> Cow<'_, str> {
    if text.is_ascii() || is_nfc_quick(text.chars()) == IsNormalized::Yes { text.into() } else { text.nfc().collect() }
}

/// The form in which two texts are compared in a search.
pub fn folded(text: &str) -> String {
    let lowered = composed(text).to_lowercase();
    // The lower case of `İ` is an `i` and a dot, which would end the word.
    if lowered.contains("i\u{307}") { lowered.replace("i\u{307}", "i") } else { lowered }
}

/// Scripts written without spaces, and emoji. Their words are single characters and pairs.
pub fn is_unspaced(c: char) -> bool {
    matches!(u32::from(c),
        0x0E00..=0x0EFF | 0x1000..=0x109F | 0x1780..=0x17FF | 0x2300..=0x23FF | 0x2600..=0x27BF | 0x2B00..=0x2BFF
        | 0x3040..=0x30FF | 0x3400..=0x9FFF | 0xAC00..=0xD7AF | 0xF900..=0xFAFF | 0x1F000..=0x1FAFF | 0x20000..=0x323AF)
}

/// Calls `take` with each word of a text that has been [`folded`].
pub fn each_word<'a>(text: &'a str, mut take: impl FnMut(&'a str)) {
    let mut rest = text.trim_ascii_start();
    while !rest.is_empty() {
        let plain_end = rest.bytes().position(|byte| !byte.is_ascii_alphanumeric()).unwrap_or(rest.len());
        let more = rest[plain_end..].bytes().position(|byte| byte.is_ascii_whitespace());
        let (run, after) = rest.split_at(more.map_or(rest.len(), |more| plain_end + more));
        // Most runs are one plain word, and need not be read again.
        if run.len() == plain_end && run.len() <= LONGEST_WORD {
            take(run);
        } else if !is_encoded(run) {
            each_word_of_run(run, &mut take);
        }
        rest = after.trim_ascii_start();
    }
}

/// `run` has no space in it.
fn each_word_of_run<'a>(run: &'a str, take: &mut impl FnMut(&'a str)) {
    for word in run.split(|c: char| !c.is_alphanumeric() || is_unspaced(c)) {
        if (1..=LONGEST_WORD).contains(&word.len()) {
            take(word);
        }
    }
    if run.is_ascii() {
        return;
    }
    let mut pair_start = None;
    for (at, c) in run.char_indices() {
        if !is_unspaced(c) {
            pair_start = None;
            continue;
        }
        let end = at + c.len_utf8();
        take(&run[at..end]);
        if let Some(start) = pair_start.replace(at) {
            take(&run[start..end]);
        }
    }
}

fn is_encoded(run: &str) -> bool {
    run.len() >= LONGEST_RUN && run.bytes().filter(|byte| !byte.is_ascii_alphanumeric()).count() < run.len() / 20
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mark_names_the_encoding_and_no_other_is_guessed() {
        let utf16: Vec<u8> = "\u{feff}Zürich".encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(decode(&utf16).as_deref(), Ok("Zürich"));
        assert_eq!(decode("\u{feff}Zürich".as_bytes()).as_deref(), Ok("Zürich"));
        assert_eq!(decode(b"Z\xfcrich"), Err(UnknownEncoding));
    }

    #[test]
    fn words_are_the_same_however_they_were_typed() {
        for (text, wanted) in [
            ("Zu\u{308}rich, ZÜRICH", vec!["zürich", "zürich"]),
            ("İzmir zx-4471", vec!["izmir", "zx", "4471"]),
            ("订单a", vec!["a", "订", "单", "订单"]),
        ] {
            let text = folded(text);
            let mut words = Vec::new();
            each_word(&text, |word| words.push(word));
            assert_eq!(words, wanted);
        }
    }
}
