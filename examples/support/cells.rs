//! What a column holds: numbers, dates, categories, or nothing that a model can use.

use std::collections::BTreeSet;

use jiff::fmt::strtime;
use jiff::{Timestamp, civil, tz::Offset};

use super::Result;

const MISSING: [&str; 6] = ["", "na", "n/a", "#n/a", "nan", "null"];
const DAYS: [&str; 13] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%d.%m.%Y",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%d %b %Y",
    "%d-%b-%Y",
    "%d %B %Y",
    "%b %d, %Y",
    "%B %d, %Y",
    "%Y-%m",
];
const TIMES: [&str; 5] = ["", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"];
/// Of the Gregorian calendar on average, so that all days are equally long.
const SECONDS_A_YEAR: f64 = 365.2425 * 86400.0;

/// A cell that isn't missing, with its line.
pub type Cell<'a> = (u64, &'a str);

#[derive(Debug, PartialEq)]
pub enum Kind {
    Numbers,
    /// In years, one for each cell.
    Dates(Vec<f64>),
    /// One code for each cell, and the name of each code.
    Categories(Vec<f64>, Vec<String>),
    /// Names or remarks, which mostly don't repeat.
    Text,
}

impl Kind {
    /// A column of damaged numbers counts as numbers, so that it is reported and not passed over.
    pub fn of(cells: &[Cell]) -> Result<Self> {
        if let Some(years) = dates(cells)? {
            return Ok(Self::Dates(years));
        }
        if 2 * cells.iter().filter(|(_, cell)| starts_as_number(cell)).count() > cells.len() {
            return Ok(Self::Numbers);
        }
        let levels = Vec::from_iter(cells.iter().map(|(_, cell)| cell.to_lowercase()).collect::<BTreeSet<_>>());
        let code = |(_, cell): &Cell| levels.partition_point(|level| *level < cell.to_lowercase()) as f64;
        let codes = cells.iter().map(code).collect();
        Ok(if (2..=cells.len() / 2).contains(&levels.len()) { Self::Categories(codes, levels) } else { Self::Text })
    }
}

pub fn is_missing(cell: &str) -> bool {
    MISSING.contains(&&*cell.to_lowercase())
}

pub fn is_number(cell: &str) -> bool {
    cell.replace(',', ".").parse().is_ok_and(f64::is_finite)
}

pub fn is_date(cell: &str) -> bool {
    !matches!(dates(&[(0, cell)]), Ok(None))
}

pub fn starts_as_number(cell: &str) -> bool {
    cell.trim_start_matches(['-', '+', '(', '.', ',', '\'', '$', '€', '£', ' ']).starts_with(char::is_numeric)
}

/// The cells as years, if the first is a date. One format must read them all, and no other may read them otherwise.
fn dates(cells: &[Cell]) -> Result<Option<Vec<f64>>> {
    let Some(&(first_line, first)) = cells.first() else { return Ok(None) };
    let formats = DAYS.iter().flat_map(|day| TIMES.map(|time| format!("{day}{time}"))).chain([String::new()]);
    let read = |format: String| cells.iter().map_while(|(_, cell)| year(cell, &format)).collect::<Vec<_>>();
    let mut readings: Vec<Vec<f64>> = formats.map(read).collect();
    let longest = readings.iter().map(Vec::len).max().unwrap_or(0);
    readings.retain(|years| years.len() == longest);
    readings.dedup();
    let remedy = "write dates as 2024-01-31";
    match cells.get(longest) {
        _ if longest == 0 => Ok(None),
        Some((line, cell)) => Err(format!("line {line}: {cell:?} is not a date like {first:?}; {remedy}").into()),
        None if readings.len() > 1 => {
            Err(format!("line {first_line}: {first:?} may have the day or the month first; {remedy}").into())
        }
        None => Ok(readings.pop()),
    }
}

/// An empty format stands for ISO 8601. A time with no offset is taken as it stands, and a month as its first day.
fn year(cell: &str, format: &str) -> Option<f64> {
    let in_utc = |time: civil::DateTime| Offset::UTC.to_timestamp(time).ok();
    let instant = if format.is_empty() {
        cell.parse::<Timestamp>().ok().or_else(|| in_utc(cell.parse().ok()?))?
    } else {
        let mut parts = strtime::parse(format, cell).ok()?;
        parts.set_day(parts.day().or(Some(1))).ok()?;
        in_utc(parts.to_datetime().ok()?)?
    };
    let year = 1970.0 + instant.as_duration().as_secs_f64() / SECONDS_A_YEAR;
    // Two digits leave the century open, and eight in a row are more likely a number.
    (year >= 1000.0 && !is_number(cell)).then_some(year)
}
