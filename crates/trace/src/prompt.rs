//! The version of a system prompt. Prompts that differ only in dates and ids are one version.

use crate::hash;

pub const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
pub const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
/// A number after one of these is an id, however short.
const ID_WORDS: [&str; 9] =
    ["id", "user", "customer", "account", "session", "order", "ticket", "request", "conversation"];
const AFTER_A_TIME: [&str; 6] = ["am", "pm", "utc", "gmt", "at", "of"];
/// A shorter number is more likely an amount or a limit.
const SHORTEST_BARE_ID: usize = 6;

pub fn version_of(text: &str) -> String {
    let separates = |c: char| c.is_whitespace() || "\"'`,;()[]{}<>=*".contains(c);
    let words: Vec<&str> = text.split(separates).filter(|word| !bare(word).is_empty()).collect();
    let mut lasting = Vec::with_capacity(words.len());
    let mut is_in_date = false;
    for (at, &word) in words.iter().enumerate() {
        let before = if at > 0 { bare(words[at - 1]) } else { "" };
        let after = words.get(at + 1).map_or("", |next| bare(next));
        is_in_date = is_date_word(bare(word), before, after, is_in_date);
        if !is_in_date && !is_id(bare(word), before) {
            lasting.push(word);
        }
    }
    let signs: String = text.matches(['<', '>', '=']).collect();
    hash::short(lasting.into_iter().chain([signs.as_str()]))
}

fn bare(word: &str) -> &str {
    word.trim_matches(['.', ':', '!', '?'])
}

fn is_one_of(names: &[&str], word: &str) -> bool {
    names.iter().any(|name| name.eq_ignore_ascii_case(word))
}

/// In full, or by its first three letters.
fn is_calendar_name(names: &[&str], word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_uppercase())
        && names.iter().any(|name| name.eq_ignore_ascii_case(word) || name[..3].eq_ignore_ascii_case(word))
}

fn starts_with_digit(word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_digit())
}

fn is_date_word(word: &str, before: &str, after: &str, is_in_date: bool) -> bool {
    if starts_with_digit(word) {
        let is_written_date =
            word.len() >= 8 && word.split(['-', '/', '.']).filter(|it| starts_with_digit(it)).count() >= 3;
        let is_time = word.split_once(':').is_some_and(|(_, minutes)| starts_with_digit(minutes));
        return is_written_date || is_time || is_in_date || is_calendar_name(&MONTHS, after);
    }
    if is_calendar_name(&WEEKDAYS, word) {
        return is_in_date || starts_with_digit(after) || is_calendar_name(&MONTHS, after) || before == "is";
    }
    if is_calendar_name(&MONTHS, word) {
        return is_in_date || starts_with_digit(after);
    }
    is_in_date && is_one_of(&AFTER_A_TIME, word)
}

fn is_id(word: &str, before: &str) -> bool {
    let is_named_id = before.eq_ignore_ascii_case("id") || before.ends_with("_id") || before.ends_with("Id");
    let is_address = word.split_once('@').is_some_and(|(_, host)| host.contains('.'));
    let digits = word.bytes().filter(u8::is_ascii_digit).count();
    if digits == 0 || word.starts_with(['$', '€', '£']) {
        return is_address && is_one_of(&ID_WORDS, before) || is_named_id && word.contains(['_', '-']);
    }
    let is_long = digits >= SHORTEST_BARE_ID && !word.contains('.')
        || word.len() >= 8 && digits >= 2 && word.bytes().all(|b| b.is_ascii_alphanumeric());
    let is_versioned_name = word.trim_end_matches(|c: char| c.is_ascii_digit()).ends_with("_v");
    let has_prefix = !starts_with_digit(word)
        && !is_versioned_name
        && (word.contains(['_', '#']) || word.contains('-') && digits >= 2);
    is_named_id || is_long || has_prefix || is_address || is_one_of(&ID_WORDS, before)
}

#[cfg(test)]
mod tests {
    use super::version_of;

    #[test]
    fn dates_and_ids_make_no_new_version() {
        for (one, other) in [
            ("Today is 2026-12-30.", "Today is 2027-01-02."),
            ("Now: 2026-12-30T09:15:02.123Z", "Now: 2027-01-02T23:00:59.000+01:00"),
            ("It is Wednesday, December 30, 2026 at 9:15 AM.", "It is Friday, May 7, 2027 at 11:40 PM."),
            ("Date: 30 Dec 2026. Be brief.", "Date: 1st May 2027. Be brief."),
            ("On 12/30/2026", "On 1/2/2027"),
            ("Today is Monday.", "Today is Friday."),
            ("Session 3f2b8c1e-9d4a-4f6b-8a7c-0e1d2c3b4a59", "Session ab2b8c1e-1111-4f6b-8a7c-ffffffffffff"),
            (r#"{"user_id": "u7", "order": 12}"#, r#"{"user_id": "k81", "order": 9041}"#),
            ("Help cus_9fK2 with ORD-17 and #4.", "Help cus_Zz01 with ORD-20413 and #981."),
            ("Be brief.\r\n", "Be  brief."),
        ] {
            assert_eq!(version_of(one), version_of(other), "{one}");
        }
    }

    #[test]
    fn any_other_change_does() {
        for (one, other) in [
            ("Refund up to $50.", "Refund up to $500."),
            ("Refund up to $100000.", "Refund up to $200000."),
            ("Returns take 30 days.", "Returns take 14 days."),
            ("A 30-day window", "A 14-day window"),
            ("Policy v2", "Policy v3"),
            ("You may refund.", "You must refund."),
            ("We close on Monday.", "We close on Friday."),
            ("Write to help@shop.example", "Write to sales@shop.example"),
        ] {
            assert_ne!(version_of(one), version_of(other), "{one}");
        }
    }
}
