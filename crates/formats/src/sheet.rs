//! A table as a spreadsheet saves it, with commas, semicolons, tabs or bars between its cells.

const SEPARATORS: [u8; 4] = *b",;\t|";

pub struct Row {
    /// Where it starts in the file, from 1.
    pub line: u64,
    pub cells: Vec<String>,
}

/// Without its blank rows, once for each separator that the file may have. Excel's first line `sep=;` names it.
pub fn readings(text: &str) -> Vec<Vec<Row>> {
    let named = text
        .lines()
        .next()
        .and_then(|line| line.trim_matches('"').strip_prefix("sep="))
        .and_then(|rest| rest.bytes().next());
    match named {
        Some(separator) => vec![rows(text, separator).into_iter().filter(|row| row.line > 1).collect()],
        None => SEPARATORS.iter().map(|&separator| rows(text, separator)).collect(),
    }
}

fn rows(text: &str, separator: u8) -> Vec<Row> {
    let mut reader =
        csv::ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text.as_bytes());
    // The reader's position lies before the blank lines that it skips.
    let line = |position: &csv::Position| {
        let blank = text.bytes().skip(position.byte() as usize).take_while(|byte| b"\r\n".contains(byte));
        position.line() + blank.filter(|&byte| byte == b'\n').count() as u64
    };
    let row = |record: csv::StringRecord| Row {
        line: record.position().map_or(0, line),
        cells: record.iter().map(|cell| cell.trim().to_owned()).collect(),
    };
    reader.records().flatten().map(row).filter(|row| row.filled() > 0 && !row.is_code_fence()).collect()
}

impl Row {
    pub fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    /// A table that was copied from a chat comes between such lines.
    fn is_code_fence(&self) -> bool {
        let language = self.cells[0].strip_prefix("```");
        self.filled() == 1 && language.is_some_and(|name| name.chars().all(char::is_alphanumeric))
    }
}

/// The first row that fills about as many cells as most rows do. A title above the table fills fewer.
fn header_of(rows: &[Row]) -> Option<usize> {
    let mut widths: Vec<usize> = rows.iter().map(Row::filled).filter(|&width| width > 1).collect();
    widths.sort_unstable();
    let usual = *widths.get(widths.len() / 2)?;
    // A table's corner may be empty.
    let has_empty_corner = |row: &Row| row.filled() + 1 == usual && row.cells[0].is_empty();
    rows.iter().position(|row| row.filled() >= usual || has_empty_corner(row))
}

/// Each row as a paragraph that names its columns, so that it can be understood when a search finds it alone.
pub fn as_paragraphs(text: &str) -> String {
    let fit = |rows: &Vec<Row>| {
        let width = header_of(rows).map_or(0, |at| rows[at].cells.len());
        (rows.iter().filter(|row| row.cells.len() == width).count(), width)
    };
    // On a tie the comma loses, as the first of the readings, since it also stands within numbers and sentences.
    let rows = readings(text).into_iter().max_by_key(fit).unwrap_or_default();
    let Some(header) = header_of(&rows).filter(|&at| at + 1 < rows.len()) else { return text.into() };
    let paragraph = |row: &Row| {
        let cells = row.cells.iter().enumerate().filter(|(_, cell)| !cell.is_empty());
        let named = cells.map(|(at, cell)| match rows[header].cells.get(at).filter(|name| !name.is_empty()) {
            Some(name) => format!("{name}: {cell}"),
            None => cell.clone(),
        });
        named.collect::<Vec<_>>().join("; ")
    };
    let titles = rows[..header].iter().map(|row| format!("# {}", row.cells.join(" ").trim()));
    titles.chain(rows[header + 1..].iter().map(paragraph)).collect::<Vec<_>>().join("\n\n")
}
