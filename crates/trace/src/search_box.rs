//! What is typed into a search box, as filters: quotes make a `phrase`, a leading `-` a `without`, and the rest is `q`.

pub const KEYS: [&str; 3] = ["q", "phrase", "without"];
const QUOTES: [char; 3] = ['"', '“', '”'];

pub fn to_filters(typed: &str) -> Vec<(String, String)> {
    let mut words = Vec::new();
    let mut filters = Vec::new();
    let mut rest = typed.trim_start();
    while !rest.is_empty() {
        // A minus before a digit is a sign.
        let negated = rest
            .strip_prefix('-')
            .filter(|after| after.starts_with(|c: char| c.is_alphabetic() || QUOTES.contains(&c)));
        let term = negated.unwrap_or(rest);
        let quoted = term.strip_prefix(QUOTES);
        let (text, after) = match quoted {
            Some(inside) => inside.split_once(QUOTES).unwrap_or((inside, "")),
            None => term.split_once(char::is_whitespace).unwrap_or((term, "")),
        };
        match (negated, quoted) {
            _ if text.trim().is_empty() => {}
            (Some(_), _) => filters.push(("without".into(), text.into())),
            (None, Some(_)) => filters.push(("phrase".into(), text.into())),
            (None, None) => words.push(text),
        }
        rest = after.trim_start();
    }
    if !words.is_empty() {
        filters.insert(0, ("q".into(), words.join(" ")));
    }
    filters
}

pub fn from_filters(filters: &[(String, String)]) -> String {
    let term = |(key, text): &(String, String)| match key.as_str() {
        "q" => Some(text.clone()),
        "phrase" => Some(format!("\"{text}\"")),
        "without" if text.chars().all(char::is_alphabetic) => Some(format!("-{text}")),
        "without" => Some(format!("-\"{text}\"")),
        _ => None,
    };
    filters.iter().filter_map(term).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_and_a_minus_become_filters_and_back() {
        let filters = to_filters(r#"refund “not delivered” -test zx-4 -5 -"lost parcel" "open"#);
        let pairs: Vec<(&str, &str)> = filters.iter().map(|(key, text)| (key.as_str(), text.as_str())).collect();
        let expected = [
            ("q", "refund zx-4 -5"),
            ("phrase", "not delivered"),
            ("without", "test"),
            ("without", "lost parcel"),
            ("phrase", "open"),
        ];
        assert_eq!(pairs, expected);
        assert_eq!(to_filters(&from_filters(&filters)), filters);
    }
}
