//! Whether one text quotes another, however it was wrapped or escaped.

const LONGEST_TEXT: usize = 32_000;
/// The start of a long quotation is enough to know it by.
const QUOTED_WORDS: usize = 40;

/// Words in lower case, each with a space on either side.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Words(String);

impl Words {
    pub fn of(text: &str) -> Self {
        // A prompt's question is at one of its ends.
        let tail = text.ceil_char_boundary(text.len().saturating_sub(LONGEST_TEXT));
        let head = text.floor_char_boundary(LONGEST_TEXT.min(tail));
        Self::of_first(&[&text[..head], &text[tail..]].concat(), usize::MAX)
    }

    /// What must be found of a text for it to count as quoted.
    pub fn to_find(text: &str) -> Self {
        Self::of_first(&text[..text.floor_char_boundary(2_000)], QUOTED_WORDS)
    }

    fn of_first(text: &str, count: usize) -> Self {
        let unescaped = text.replace("\\n", " ").to_lowercase();
        let words = unescaped.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
        Self(words.take(count).flat_map(|word| [" ", word]).chain([" "]).collect())
    }

    pub fn count(&self) -> usize {
        self.0.split_whitespace().count()
    }

    pub fn quotes(&self, other: &Self) -> bool {
        // Scripts that put no space between words run a quotation into the text around it.
        let sought = if other.0.is_ascii() { &other.0 } else { other.0.trim() };
        other.count() > 0 && self.0.contains(sought)
    }
}
