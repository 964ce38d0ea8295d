//! A text with the words of a search marked.

use leptos::prelude::*;

#[component]
pub fn Highlighted(text: String, words: String) -> impl IntoView {
    let words: Vec<String> = words
        .split(|c: char| c.is_ascii() && !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
        .collect();
    let (mut pieces, mut plain, mut at) = (Vec::new(), 0, 0);
    while let Some(c) = text[at..].chars().next() {
        let found = words.iter().find_map(|word| text.get(at..at + word.len()).filter(|it| it.to_lowercase() == *word));
        if let Some(found) = found {
            pieces.push(view! { {text[plain..at].to_owned()}<mark>{found.to_owned()}</mark> });
            plain = at + found.len();
        }
        at += found.map_or(c.len_utf8(), str::len);
    }
    (pieces, text[plain..].to_owned())
}
