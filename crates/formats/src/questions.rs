//! A CSV of questions, of which tests are made.

use crate::{
    sheet::{self, Row},
    text::{self, UnknownEncoding},
};

const MESSAGE: [&str; 7] = ["question", "questions", "message", "input", "query", "prompt", "usermessage"];
const NAME: [&str; 2] = ["name", "id"];
const CONTAINS: [&str; 2] = ["answercontains", "contains"];
const LACKS: [&str; 2] = ["answerlacks", "lacks"];
const EXPECTED: [&str; 4] = ["expected", "expectedanswer", "expectedoutput", "answer"];
const JUDGE: [&str; 1] = ["judge"];
const USER: [&str; 2] = ["userid", "user"];
const AGENT: [&str; 1] = ["agent"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Question {
    pub message: String,
    pub name: Option<String>,
    pub agent: Option<String>,
    pub user_id: Option<String>,
    pub answer_contains: Vec<String>,
    pub answer_lacks: Vec<String>,
    pub judge: Vec<String>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Questions {
    pub questions: Vec<Question>,
    pub ignored_columns: Vec<String>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum QuestionsError {
    #[error(transparent)]
    Encoding(#[from] UnknownEncoding),
    #[error("it has no header row with a column named `question`")]
    NoHeader,
    #[error("it has no question under its header row")]
    Empty,
    #[error("the columns `{0}` and `{1}` could both be the question; rename one")]
    TwoColumns(String, String),
    #[error("line {0} has no question")]
    NoQuestion(u64),
    #[error("line {0} has more cells than the header; put quotes around a text that holds the separator")]
    TooManyCells(u64),
    #[error("a quote that opens a cell in line {0} is never closed")]
    OpenQuote(u64),
}

fn is_named(cell: &str, names: &[&str]) -> bool {
    let plain: String = cell.chars().filter(|c| c.is_alphanumeric()).collect();
    names.contains(&plain.to_lowercase().as_str())
}

/// Of the rows that name a question, the one that names the most columns, so that a title does not pass for it.
fn header_in(rows: &[Row]) -> Option<(usize, usize)> {
    const FIRST_ROWS: usize = 20;
    let names_question = |(_, row): &(usize, &Row)| row.cells.iter().any(|cell| is_named(cell, &MESSAGE));
    rows.iter().enumerate().take(FIRST_ROWS).filter(names_question).map(|(at, row)| (row.filled(), at)).max()
}

pub fn read(bytes: &[u8]) -> Result<Questions, QuestionsError> {
    let text = text::with_plain_line_ends(&text::decode(bytes)?);
    let with_header = sheet::readings(&text).into_iter().filter_map(|rows| Some((header_in(&rows)?, rows)));
    // A file of one column has no separator, so a comma in a question is only a comma.
    let is_unsplit = |rows: &[Row]| rows.iter().all(|row| row.filled() == 1);
    let best = with_header.rev().max_by_key(|((width, _), rows)| (*width, is_unsplit(rows)));
    let ((_, at), rows) = best.ok_or(QuestionsError::NoHeader)?;
    let header = &rows[at].cells;
    let asking: Vec<&String> = header.iter().filter(|cell| is_named(cell, &MESSAGE)).collect();
    if let [one, other, ..] = asking[..] {
        return Err(QuestionsError::TwoColumns(one.clone(), other.clone()));
    }
    // Such a quote takes all the rows after it into one cell.
    if let Some(last) = rows.last().filter(|row| row.cells.iter().any(|cell| cell.contains('\n')))
        && text.lines().skip(last.line as usize - 1).flat_map(|line| line.matches('"')).count() % 2 == 1
    {
        return Err(QuestionsError::OpenQuote(last.line));
    }
    let questions: Vec<Question> = rows[at + 1..].iter().map(|row| question(header, row)).collect::<Result<_, _>>()?;
    if questions.is_empty() {
        return Err(QuestionsError::Empty);
    }
    let known = [&MESSAGE[..], &NAME, &CONTAINS, &LACKS, &EXPECTED, &JUDGE, &USER, &AGENT].concat();
    let ignored_columns = header.iter().filter(|cell| !cell.is_empty() && !is_named(cell, &known)).cloned().collect();
    Ok(Questions { questions, ignored_columns })
}

fn question(header: &[String], row: &Row) -> Result<Question, QuestionsError> {
    if row.cells.iter().skip(header.len()).any(|cell| !cell.is_empty()) {
        return Err(QuestionsError::TooManyCells(row.line));
    }
    let cells = |names: &[&str]| -> Vec<String> {
        header
            .iter()
            .zip(&row.cells)
            .filter(|(name, cell)| is_named(name, names) && !cell.is_empty())
            .map(|(_, cell)| cell.clone())
            .collect()
    };
    let first = |names: &[&str]| cells(names).into_iter().next();
    Ok(Question {
        message: first(&MESSAGE).ok_or(QuestionsError::NoQuestion(row.line))?,
        name: first(&NAME),
        agent: first(&AGENT),
        user_id: first(&USER),
        answer_contains: [cells(&CONTAINS), cells(&EXPECTED)].concat(),
        answer_lacks: cells(&LACKS),
        judge: cells(&JUDGE),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_reads_alike_however_it_was_saved() {
        let clean = read(b"question,answer_contains\n\"Hello, you\",Hi\nBye,\n").unwrap();
        assert_eq!(clean.questions.len(), 2);
        for saved in [
            "\u{feff}Question;Answer Contains\r\nHello, you;Hi\r\n\r\nBye;\r\n",
            "Questions\n\nQUESTION\tanswer-contains\nHello, you\tHi\nBye",
            "sep=;\nquestion;answer_contains;\n Hello, you ;Hi;\n;;\nBye;;\n",
            "```csv\nquestion,answer_contains\n\"Hello, you\",Hi\nBye,\n```\n",
        ] {
            assert_eq!(read(saved.as_bytes()).as_ref(), Ok(&clean), "{saved}");
        }
        assert_eq!(read(b"question\nHello, you\n").unwrap().questions[0].message, "Hello, you");
    }

    #[test]
    fn what_is_ambiguous_is_named() {
        assert_eq!(read(b"Hello\nBye\n"), Err(QuestionsError::NoHeader));
        assert_eq!(read(b"question,judge\nHello, you,Polite\n"), Err(QuestionsError::TooManyCells(2)));
        assert_eq!(read(b"question,judge\n,Polite\n"), Err(QuestionsError::NoQuestion(2)));
        assert_eq!(read(b"question,judge\n\"Hello,Polite\nBye,Brief\n"), Err(QuestionsError::OpenQuote(2)));
    }
}
