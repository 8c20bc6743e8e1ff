//! CSV as people and spreadsheets save it: any separator, a title above the header, empty rows.

use hopweave_model::{Diagnostic, listed};

use crate::Lines;

/// The most rows in one file.
const MAX_ROWS: usize = 5_000_000;

const SEPARATORS: [u8; 4] = *b",;\t|";

/// A column's accepted headings, in lower case and without blanks. The first is the usual one.
pub(crate) type Column = &'static [&'static str];

fn parser(separator: u8, text: &[u8]) -> csv::Reader<&[u8]> {
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(separator).has_headers(false).flexible(true).trim(csv::Trim::All);
    builder.from_reader(text)
}

/// A cell without the quotes that stay when a blank stands before them.
fn bare(cell: &str) -> &str {
    let cell = cell.trim();
    cell.strip_prefix('"').and_then(|cell| cell.strip_suffix('"')).unwrap_or(cell)
}

/// The separator and each column's position, if this line is a header with the first `required`.
pub(crate) fn header<const N: usize>(
    text: &str,
    columns: [Column; N],
    required: usize,
) -> Option<(u8, [Option<usize>; N])> {
    let present =
        SEPARATORS.into_iter().filter(|c| text.len() < 2000 && text.as_bytes().contains(c));
    let folded = text.to_lowercase().replace([' ', '\u{a0}', '_', '-', '"', '#'], "");
    present.into_iter().find_map(|separator| {
        let cells = || folded.split(char::from(separator));
        let found = columns.map(|names| cells().position(|cell| names.contains(&cell.trim())));
        found[..required].iter().all(Option::is_some).then_some((separator, found))
    })
}

/// Whether two cells may be one number, cut at a comma between its thousands.
fn may_be_one_number(left: &str, right: &str) -> bool {
    let thousands = left.trim_start_matches(|c: char| !c.is_ascii_alphanumeric());
    let units = right.split('.').next().unwrap_or_default();
    let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    (1..=3).contains(&thousands.len())
        && units.len() == 3
        && is_digits(thousands)
        && is_digits(units)
}

/// Calls `each` with the line and cells of every row. An absent column gives empty cells. `large`
/// are the columns whose numbers may run into thousands. Returns a warning of any columns that were
/// not read.
pub(crate) fn read<const N: usize>(
    lines: &mut Lines,
    columns: [Column; N],
    required: usize,
    large: &[&str],
    mut each: impl FnMut(u32, [&str; N]) -> Result<(), Diagnostic>,
) -> Result<Option<Diagnostic>, Diagnostic> {
    let usual = columns.map(|names| names[0]).join(",");
    lines.seek(|text| header(text, columns, required))?;
    let first = lines.next()?.map(|line| (line.number, line.text().into_owned()));
    let found =
        first.and_then(|(line, text)| Some((line, header(&text, columns, required)?, text)));
    let Some((header_line, (separator, positions), heading)) = found else {
        let help = format!("start the file with the line {usual}");
        let message = format!(
            "the file has no header row with the first {required} of these columns: {usual}"
        );
        return Err(Diagnostic::error("csv::no-header", message, help).at(1));
    };
    for name in
        columns.iter().zip(positions).filter(|(_, at)| at.is_none()).map(|(names, _)| names[0])
    {
        let mut cells = heading.split(char::from(separator)).map(|cell| bare(cell).to_lowercase());
        if let Some(cell) = cells.find(|cell| {
            name.len() > 5
                && cell.starts_with(&name[..1])
                && strsim::damerau_levenshtein(cell, name) <= 2
        }) {
            let help = format!("call it {name}, or give it a name that is nothing like that");
            return Err(Diagnostic::error(
                "csv::column",
                format!("the column \"{cell}\" would be ignored"),
                help,
            )
            .at(header_line));
        }
    }
    let width = heading.split(char::from(separator)).count();
    let mut text = Vec::new();
    let mut numbers = Vec::new();
    while let Some(line) = lines.next()? {
        let row = line.text();
        let row = row.trim_matches([' ', '\u{a0}']);
        let is_prompt = !row.as_bytes().contains(&separator) && row.contains(['$', '#', '%', '>']);
        if row.trim().is_empty() || row.starts_with('#') || is_prompt || row == heading.trim() {
            continue;
        }
        if numbers.len() == MAX_ROWS {
            let message = format!("the file has more than the limit of {MAX_ROWS} rows");
            return Err(Diagnostic::error(
                "input::too-large",
                message,
                "keep the rows that matter",
            )
            .at(line.number));
        }
        numbers.push(line.number);
        text.extend(row.as_bytes().iter().chain(b"\n"));
    }
    // Where all rows have every cell, one that has slipped is too long. Elsewhere it looks whole.
    let mut reader = parser(separator, &text);
    let lengths = reader.records().flatten().filter(|row| row.iter().any(|cell| !cell.is_empty()));
    let is_ragged = separator == b','
        && !large.is_empty()
        && lengths.map(|row| row.len()).any(|cells| cells < width);
    let is_large =
        |(names, _): &(&Column, Option<usize>)| separator == b',' && large.contains(&names[0]);
    let large: Vec<_> =
        columns.iter().zip(positions).filter(is_large).filter_map(|(_, at)| at).collect();
    let mut is_unread = vec![false; width];
    for record in parser(separator, &text).records() {
        let record = record.expect("the text is UTF-8, and rows may differ in length");
        let row = record.position().map_or(0, |position| position.line() as usize - 1);
        let line = numbers.get(row).copied().unwrap_or(header_line);
        if record.iter().skip(width).any(|cell| !cell.is_empty()) {
            let message = format!("the row has {} cells, and the header {width}", record.len());
            let help = "put quotes around a cell that holds the separator, and write 0.5, not 0,5";
            return Err(Diagnostic::error("csv::long-row", message, help).at(line));
        }
        for &at in &large {
            let [left, right] = [at, at + 1].map(|at| record.get(at).unwrap_or_default());
            if may_be_one_number(left, right) && (is_ragged || left.len() < right.len()) {
                let message = format!(
                    "\"{left},{right}\" may be one number or two cells: a comma parts both"
                );
                let help =
                    format!("write {left}{right} for one number, or {left}.0,{right} for two");
                return Err(Diagnostic::error("csv::slipped", message, help).at(line));
            }
        }
        for (at, cell) in record.iter().enumerate().take(width) {
            is_unread[at] |= !cell.is_empty() && !positions.contains(&Some(at));
        }
        let cells = positions.map(|at| bare(at.and_then(|at| record.get(at)).unwrap_or_default()));
        if cells.iter().any(|cell| !cell.is_empty()) {
            each(line, cells).map_err(|error| error.at(line))?;
        }
    }
    let headings = heading.split(char::from(separator)).map(bare).zip(is_unread);
    let unread: Vec<_> = headings
        .filter(|(name, is_unread)| *is_unread && !name.is_empty())
        .map(|(name, _)| format!("\"{name}\""))
        .collect();
    Ok((!unread.is_empty()).then(|| {
        let message = format!("nothing was read from the column {}", listed(unread, 5));
        let help = format!("if it should count, give it one of these names: {usual}");
        Diagnostic::warning("csv::unused-column", message, help)
            .at(header_line)
            .in_file(lines.name())
    }))
}
