//! Finding what went wrong in an error that is mostly frames.

/// The exception's own words, if `error` is a stack trace as Python, Node or Java print it.
pub fn exception(error: &str) -> Option<&str> {
    let words = if let Some((_, last_frame)) = error.rsplit_once("\n  File \"") {
        let is_frame = |(number, line): &(usize, &str)| *number == 0 || line.starts_with(' ');
        let frame = last_frame.split_inclusive('\n').enumerate().take_while(is_frame);
        &last_frame[frame.map(|(_, line)| line.len()).sum()..]
    } else {
        let first_frame = ["\n    at ", "\n\tat "].iter().find_map(|frame| error.find(frame))?;
        // Node quotes the source first, in a paragraph of its own.
        error[..first_frame].rsplit_once("^\n\n").map_or(&error[..first_frame], |(_, words)| words)
    };
    Some(words.trim()).filter(|words| !words.is_empty())
}

#[cfg(test)]
mod tests {
    use super::exception;

    #[test]
    fn the_exception_is_found_among_the_frames() {
        let python = "Traceback (most recent call last):\n  File \"a.py\", line 1\n    f()\n    ~^^\nKeyError: 'a'\n";
        let chained = format!("{python}\nDuring handling…\n\n{}", python.replace("KeyError: 'a'", "Invalid: 2\nname"));
        for (error, expected) in [
            (python, Some("KeyError: 'a'")),
            (&python.replace('\n', "\r\n"), Some("KeyError: 'a'")),
            (&chained, Some("Invalid: 2\nname")),
            ("a.js:1\nx.y\n  ^\n\nTypeError: no y\n    at f (a.js:1)\n\nNode.js v22", Some("TypeError: no y")),
            ("java.io.IOException: shut\n\tat A.f(A.java:1)", Some("java.io.IOException: shut")),
            ("Traceback (most recent call last):\n  File \"a.py\", line 1", None),
            ("Out of stock\nat the depot", None),
        ] {
            assert_eq!(exception(error), expected, "{error}");
        }
    }
}
