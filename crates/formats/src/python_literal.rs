//! Python literals as `print` and `pprint` write them. They are parsed, never evaluated.

use serde_json::{Map, Value};

const DEEPEST: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum LiteralError {
    #[error("the text is cut off")]
    CutOff,
    #[error("there is more text after the value")]
    MoreText,
    #[error("line {line}: {cause}")]
    Syntax { line: usize, cause: &'static str },
}

pub fn parse(text: &str) -> Result<Value, LiteralError> {
    match parse_start(text)? {
        (value, rest) if rest.trim().is_empty() => Ok(value),
        _ => Err(LiteralError::MoreText),
    }
}

/// The literal that `text` starts with, and what follows it.
pub fn parse_start(text: &str) -> Result<(Value, &str), LiteralError> {
    let mut parser = Parser { rest: text };
    match parser.value(0) {
        Ok(value) => Ok((value, parser.rest)),
        Err(_) if parser.rest.is_empty() => Err(LiteralError::CutOff),
        Err(cause) => {
            let read = &text[..text.len() - parser.rest.len()];
            Err(LiteralError::Syntax { line: read.lines().count().max(1), cause })
        }
    }
}

struct Parser<'a> {
    rest: &'a str,
}

type Parsed<T> = Result<T, &'static str>;

impl Parser<'_> {
    fn peek(&mut self) -> Option<char> {
        self.rest = self.rest.trim_start();
        self.rest.chars().next()
    }

    fn eat(&mut self, wanted: char) -> bool {
        let found = self.peek() == Some(wanted);
        self.rest = if found { &self.rest[wanted.len_utf8()..] } else { self.rest };
        found
    }

    fn next(&mut self) -> Parsed<char> {
        let c = self.rest.chars().next().ok_or("the text is cut off")?;
        self.rest = &self.rest[c.len_utf8()..];
        Ok(c)
    }

    fn value(&mut self, depth: usize) -> Parsed<Value> {
        if depth > DEEPEST {
            return Err("values are nested more than 100 deep");
        }
        if self.eat('{') {
            let mut fields = Map::new();
            self.until('}', |parser| {
                let key = parser.value(depth + 1)?;
                let value = if parser.eat(':') { parser.value(depth + 1)? } else { return Err("a `:` is missing") };
                fields.insert(trace::text_of(&key).into_owned(), value);
                Ok(())
            })?;
            return Ok(fields.into());
        }
        for (open, close) in [('[', ']'), ('(', ')')] {
            if self.eat(open) {
                let (mut items, mut is_tuple) = (Vec::new(), false);
                self.until(close, |parser| {
                    items.push(parser.value(depth + 1)?);
                    is_tuple |= parser.peek() == Some(',');
                    Ok(())
                })?;
                // pprint puts a long string in parentheses.
                return Ok(if open == '(' && items.len() == 1 && !is_tuple { items.remove(0) } else { items.into() });
            }
        }
        if !matches!(self.peek(), Some('\'' | '"')) {
            return self.word();
        }
        let mut text = String::new();
        while let Some(quote @ ('\'' | '"')) = self.peek() {
            self.next()?;
            self.string(quote, &mut text)?;
            // pprint goes on with a string on the next line. On the same line it is NumPy's next item.
            if self.rest.trim_start_matches(' ').starts_with(['\'', '"']) {
                break;
            }
        }
        Ok(text.into())
    }

    fn until(&mut self, close: char, mut item: impl FnMut(&mut Self) -> Parsed<()>) -> Parsed<()> {
        while !self.eat(close) {
            item(self)?;
            if !self.eat(',') && self.peek() != Some(close) {
                return Err("a `,` or a closing bracket is missing");
            }
        }
        Ok(())
    }

    fn word(&mut self) -> Parsed<Value> {
        let end =
            self.rest.find(|c: char| !c.is_ascii_alphanumeric() && !"+-._".contains(c)).unwrap_or(self.rest.len());
        let (word, rest) = self.rest.split_at(end);
        let value = match word {
            "None" | "null" | "nan" | "inf" | "-inf" => Value::Null,
            "True" | "true" => true.into(),
            "False" | "false" => false.into(),
            number => Value::Number(number.parse().map_err(|_| "a value was expected")?),
        };
        self.rest = rest;
        Ok(value)
    }

    fn string(&mut self, quote: char, text: &mut String) -> Parsed<()> {
        loop {
            match self.next()? {
                '\\' => match self.next()? {
                    'n' => text.push('\n'),
                    't' => text.push('\t'),
                    'r' => text.push('\r'),
                    'x' => text.push(self.code_point(2)?),
                    'u' => text.push(self.code_point(4)?),
                    'U' => text.push(self.code_point(8)?),
                    c @ ('\\' | '\'' | '"') => text.push(c),
                    other => text.extend(['\\', other]),
                },
                c if c == quote => return Ok(()),
                c => text.push(c),
            }
        }
    }

    fn code_point(&mut self, digits: usize) -> Parsed<char> {
        let (hex, rest) = self.rest.split_at_checked(digits).ok_or("an escape is cut off")?;
        let code = u32::from_str_radix(hex, 16).map_err(|_| "an escape is not hexadecimal")?;
        self.rest = rest;
        Ok(char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER))
    }
}
