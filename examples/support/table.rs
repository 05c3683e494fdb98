//! Columns of numbers from a CSV file, as programs and spreadsheets write them.

use std::collections::HashMap;

use gaussian_process::ndarray::Array2;

use super::Result;
use super::cells::{Kind, is_date, is_missing, is_number, starts_as_number};

/// A comma comes late, since it may be the decimal mark in a file that has any of the others.
const SEPARATORS: [u8; 5] = *b"\t;|, ";

#[derive(Debug)]
pub struct Table {
    /// From the header, or else `column 1`, `column 2`, and so on.
    pub names: Vec<String>,
    /// The rows above the numbers that could be the header. One may be a title, or hold the units.
    headers: Vec<Vec<String>>,
    rows: Vec<Row>,
    separator: u8,
    /// The numbers that stand for dates and categories, by line and column.
    codes: HashMap<(u64, usize), f64>,
}

#[derive(Debug)]
struct Row {
    line: u64,
    cells: Vec<String>,
}

impl Row {
    /// Generous, so that a first row of damaged numbers is reported and not taken for a title.
    fn is_data(&self) -> bool {
        let starts_as_one = |cell: &&String| starts_as_number(cell);
        let is_dated = matches!(&self.cells[..], [first, second, ..] if is_date(first) && !second.is_empty());
        self.cells.len() > 1
            && (is_dated
                || self.cells.iter().any(|cell| is_number(cell))
                || self.cells.iter().filter(starts_as_one).count() > 1)
    }
}

impl Table {
    /// Reads UTF-8, or UTF-16 with a byte-order mark.
    pub fn read(path: &str) -> Result<Self> {
        let bytes = std::fs::read(path).map_err(|error| format!("can't read {path}: {error}"))?;
        Self::parse(&encoding_rs::UTF_8.decode(&bytes).0).map_err(|error| format!("{path}: {error}").into())
    }

    /// Passes over titles, empty rows and lines that start with `# `.
    pub fn parse(text: &str) -> Result<Self> {
        if text.contains('\0') {
            return Err("it is not text; save it as CSV in UTF-8".into());
        }
        let text = text.replace("\r\n", "\n").replace('\r', "\n").replace('−', "-") + "\n";
        for separator in SEPARATORS {
            let mut rows = split(&text, separator)?;
            let width = rows.get(rows.len() / 2).map_or(0, |row| row.cells.len());
            let Some(start) = rows.iter().position(Row::is_data).filter(|_| width > 1) else { continue };
            if let Some(Row { line, .. }) = rows.pop_if(|row| row.cells[0].eq_ignore_ascii_case("total")) {
                eprintln!("note: left out the total in line {line}");
            }
            let mut headers: Vec<_> = rows.drain(..start).map(|row| row.cells).collect();
            let filled = |cells: &Vec<String>| cells.iter().filter(|cell| !cell.is_empty()).count();
            let fullest = headers.iter().map(filled).fold(2, usize::max);
            headers.retain(|cells| filled(cells) == fullest);
            let numbered = || (1..=width).map(|number| format!("column {number}")).collect();
            let names = headers.first().cloned().unwrap_or_else(numbered);
            return Ok(Self { names, headers, rows, separator, codes: HashMap::new() });
        }
        Err("it has no rows of numbers in two or more columns, separated by commas, semicolons or tabs".into())
    }

    /// The index of the column with this name, in any letter case, or with this number, counted from 1.
    pub fn find(&self, name: &str) -> Result<usize> {
        let is_named = |held: &String| held.to_lowercase() == name.to_lowercase();
        let by_name = self.headers.iter().find_map(|names| names.iter().position(is_named));
        let by_number = || (0..self.names.len()).find(|index| name.parse() == Ok(index + 1));
        Ok(by_name
            .or_else(by_number)
            .ok_or_else(|| format!("no column is named {name:?}; there are {:?}", self.names))?)
    }

    /// As [`find`](Self::find), and the row that has the name becomes the header.
    pub fn find_in_header(&mut self, name: &str) -> Result<usize> {
        let column = self.find(name)?;
        let has_name =
            |names: &&Vec<String>| names.get(column).is_some_and(|held| held.to_lowercase() == name.to_lowercase());
        self.names = self.headers.iter().find(has_name).unwrap_or(&self.names).clone();
        Ok(column)
    }

    /// What the column holds. From now on, dates and categories are read as numbers.
    pub fn encode(&mut self, column: usize) -> Result<Kind> {
        let cells = self.rows.iter().filter_map(|row| Some((row.line, &**row.cells.get(column)?)));
        let cells: Vec<_> = cells.filter(|(_, cell)| !is_missing(cell)).collect();
        let is_sparse = cells.iter().all(|(_, cell)| !starts_as_number(cell)) && 2 * cells.len() < self.rows.len();
        let kind = if is_sparse { Kind::Text } else { Kind::of(&cells)? };
        if let Kind::Dates(codes) | Kind::Categories(codes, _) = &kind {
            self.codes.extend(cells.iter().map(|(line, _)| (*line, column)).zip(codes.iter().copied()));
        }
        Ok(kind)
    }

    /// For each role in turn, the column that one of its words names; then the other columns that hold numbers.
    /// The header becomes the first row that names the most roles.
    pub fn recognise<const N: usize>(&mut self, roles: [&[&str]; N]) -> ([Option<usize>; N], Vec<usize>) {
        let cells = |column: usize| self.rows.iter().filter_map(move |row| row.cells.get(column));
        let has_numbers = |column: &usize| cells(*column).any(|cell| is_number(cell));
        // An empty column keeps its role, so that it is reported and not passed over.
        let is_not_text = |column: &usize| has_numbers(column) || cells(*column).all(|cell| is_missing(cell));
        let assign = |names: &[String]| {
            let mut others: Vec<usize> = (0..names.len()).filter(is_not_text).collect();
            let found = roles.map(|words| {
                let mut searches =
                    [true, false].into_iter().flat_map(|whole| words.iter().map(move |word| (word, whole)));
                let place = searches
                    .find_map(|(word, whole)| others.iter().position(|&column| has_word(&names[column], word, whole)));
                place.map(|place| others.remove(place))
            });
            others.retain(has_numbers);
            (found, others)
        };
        let header = self.headers.iter().rev().max_by_key(|names| assign(names).0.iter().flatten().count());
        let names = header.unwrap_or(&self.names).clone();
        let columns = assign(&names);
        self.names = names;
        columns
    }

    /// These columns. Rows with a missing value are left out, with a note.
    pub fn numbers(&self, columns: &[usize]) -> Result<Array2<f64>> {
        let (mut values, width) = (Vec::new(), self.names.len());
        if columns.iter().any(|&column| column >= width) {
            return Err(format!("too few columns: there are only {:?}", self.names).into());
        }
        if let Some(Row { line, cells }) = self.rows.iter().find(|row| row.cells.len() != width) {
            return Err(format!("line {line} has {} cells, but the table has {width} columns", cells.len()).into());
        }
        let mark = self.decimal_mark(columns)?;
        for Row { line, cells } in &self.rows {
            let mut row = Vec::new();
            for &column in columns.iter().filter(|&&column| !is_missing(&cells[column])) {
                let (cell, name) = (&cells[column], &self.names[column]);
                let parsed = || cell.replace(mark, ".").parse().ok().filter(|number: &f64| number.is_finite());
                let number = self.codes.get(&(*line, column)).copied().or_else(parsed);
                row.push(
                    number.ok_or_else(|| format!("line {line}: {name} is {cell:?}, not a number like 1234{mark}5"))?,
                );
            }
            if row.len() == columns.len() {
                values.extend(row);
            }
        }
        let complete = values.len() / columns.len();
        match self.rows.len() - complete {
            _ if complete == 0 => {
                let names: Vec<_> = columns.iter().map(|&column| &self.names[column]).collect();
                return Err(format!("no row has a value in each of the columns {names:?}").into());
            }
            0 => {}
            left_out => eprintln!("note: left out {left_out} of {} rows for a missing value", self.rows.len()),
        }
        Ok(Array2::from_shape_vec((complete, columns.len()), values)?)
    }

    /// A point or a comma, unless the cells leave open whether it groups thousands.
    fn decimal_mark(&self, columns: &[usize]) -> Result<char> {
        let places = || self.rows.iter().flat_map(|row| columns.iter().map(move |&column| (row, column)));
        let is_plain = |(row, column): &(&Row, usize)| !self.codes.contains_key(&(row.line, *column));
        let cells = || places().filter(is_plain).map(|(row, column)| (row.line, &row.cells[column]));
        let with = |mark: char| cells().filter(move |(_, cell)| cell.contains(mark));
        let may_group = |cell: &str, mark| {
            let (whole, rest) = cell.trim_start_matches(['-', '+']).split_once(mark).unwrap_or_default();
            (1..=3).contains(&whole.len()) && !whole.starts_with('0') && rest.len() == 3
        };
        let mark = if with(',').count() > with('.').count() { ',' } else { '.' };
        let is_open = (mark == ',' || self.separator == b';') && with(mark).all(|(_, cell)| may_group(cell, mark));
        match with(mark).next().filter(|_| is_open).or_else(|| with(if mark == ',' { '.' } else { ',' }).next()) {
            Some((line, cell)) => Err(format!(
                "line {line}: {cell:?} may have a thousands separator; save the file with commas between cells, \
                 decimal points, and no such separators"
            )
            .into()),
            None => Ok(mark),
        }
    }
}

/// Whether a word of `name` is `word`. Unless it must be `whole`, one that starts or ends so will do, as `Vmag` does.
fn has_word(name: &str, word: &str, whole: bool) -> bool {
    let is_part = |held: &str| !whole && word.len() > 1 && (held.starts_with(word) || held.ends_with(word));
    name.to_lowercase().split(|letter: char| !letter.is_alphanumeric()).any(|held| held == word || is_part(held))
}

/// The rows that hold anything, less any columns at the end that are always empty.
fn split(text: &str, separator: u8) -> Result<Vec<Row>> {
    let mut reader =
        csv::ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text.as_bytes());
    let (mut rows, mut record) = (Vec::new(), csv::StringRecord::new());
    while reader.read_record(&mut record)? {
        let cells = record.iter().filter(|cell| separator != b' ' || !cell.is_empty()).map(|cell| cell.trim().into());
        if record[0].split(' ').next() != Some("#") {
            // A record's own position lies before any empty lines above it.
            rows.push(Row { line: reader.position().line() - 1, cells: cells.collect() });
        }
    }
    let last_used = |row: &Row| row.cells.iter().rposition(|cell| !cell.is_empty());
    rows.retain(|row| last_used(row).is_some());
    let width = rows.iter().filter_map(last_used).max().map_or(0, |last| last + 1);
    rows.iter_mut().for_each(|row| row.cells.truncate(width));
    Ok(rows)
}
