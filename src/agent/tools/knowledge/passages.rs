//! Cuts a text into passages, each under its heading.

pub const PASSAGE_BYTES: usize = 900;

pub struct Passage<'a> {
    pub source: &'a str,
    /// The file's first heading.
    title: &'a str,
    pub heading: &'a str,
    pub text: String,
}

impl Passage<'_> {
    pub fn searched_text(&self) -> String {
        let title = if self.title == self.heading { "" } else { self.title };
        format!("{title} {} {}", self.heading, self.text)
    }
}

/// A line longer than a passage is cut between words, so that no match lies beyond what a result shows.
fn pieces(mut line: &str) -> Vec<&str> {
    let mut pieces = Vec::new();
    while line.len() > PASSAGE_BYTES {
        let limit = line.floor_char_boundary(PASSAGE_BYTES);
        let (piece, rest) = line.split_at(line[..limit].rfind(' ').filter(|&space| space > 0).unwrap_or(limit));
        pieces.push(piece);
        line = rest;
    }
    pieces.push(line);
    pieces
}

fn heading_of(line: &str) -> Option<&str> {
    line.strip_prefix('#')?.trim_start_matches('#').strip_prefix(' ').map(str::trim)
}

pub fn split<'a>(source: &'a str, text: &'a str) -> Vec<Passage<'a>> {
    let mut passages = Vec::new();
    let mut open = Passage { source, title: "", heading: "", text: String::new() };
    for line in text.lines().flat_map(pieces) {
        let heading = heading_of(line);
        let is_blank = line.trim().is_empty();
        let is_full = open.text.len() > if is_blank { PASSAGE_BYTES / 2 } else { PASSAGE_BYTES };
        if heading.is_some() || is_full {
            let text = std::mem::take(&mut open.text);
            passages.push(Passage { text, ..open });
        }
        match heading {
            Some(heading) => {
                open.heading = heading;
                if open.title.is_empty() {
                    open.title = heading;
                }
            }
            None if is_blank && open.text.ends_with("\n\n") => {}
            None => open.text.extend([line.trim_end(), "\n"]),
        }
    }
    passages.push(open);
    for passage in &mut passages {
        passage.text = passage.text.trim().into();
    }
    passages.retain(|passage| !passage.text.is_empty());
    passages
}
