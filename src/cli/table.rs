//! The one table type. A report fills it once, and renders it as aligned text, as Markdown or as JSON.

use serde_json::{Map, Value};

/// One value of a row. It is shown under a heading, or stored under a JSON key, or both.
#[derive(Clone, Default)]
pub struct Cell {
    /// The column's heading, and the text in this row.
    shown: Option<(String, String)>,
    is_right_aligned: bool,
    stored: Option<(&'static str, Value)>,
}

impl Cell {
    /// A left-aligned cell.
    pub fn text(heading: impl ToString, text: impl ToString) -> Self {
        Self { shown: Some((heading.to_string(), text.to_string())), ..Self::default() }
    }

    /// A right-aligned cell.
    pub fn number(heading: impl ToString, text: impl ToString) -> Self {
        Self { is_right_aligned: true, ..Self::text(heading, text) }
    }

    /// A value that only the JSON has.
    pub fn hidden(key: &'static str, value: impl serde::Serialize) -> Self {
        Self::default().json(key, value)
    }

    /// Also stores `value` under `key` in the row's JSON object.
    pub fn json(self, key: &'static str, value: impl serde::Serialize) -> Self {
        Self { stored: Some((key, serde_json::json!(value))), ..self }
    }
}

/// Rows of cells. Every row shows the same columns, and the first row supplies their headings.
#[derive(Clone, Default)]
pub struct Table {
    rows: Vec<Vec<Cell>>,
}

impl<R: IntoIterator<Item = Cell>> FromIterator<R> for Table {
    fn from_iter<I: IntoIterator<Item = R>>(rows: I) -> Self {
        Self { rows: rows.into_iter().map(Vec::from_iter).collect() }
    }
}

impl Table {
    /// The headings, and then the text of each row.
    fn lines(&self) -> Vec<Vec<&str>> {
        let headings = self.rows.first().map(|row| shown(row).map(|(heading, _)| heading.as_str()).collect());
        let rows = self.rows.iter().map(|row| shown(row).map(|(_, text)| text.as_str()).collect());
        headings.into_iter().chain(rows).collect()
    }

    /// Columns that are two spaces apart, under a line of headings. An empty table has no text.
    pub fn text(&self) -> String {
        let lines = self.lines();
        let columns = self.rows.iter().take(1).flatten().filter(|cell| cell.shown.is_some()).enumerate();
        let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0);
        let formats = Vec::from_iter(columns.map(|(column, cell)| (width(column), cell.is_right_aligned)));
        let pad = |(text, &(width, is_right_aligned)): (&&str, &(usize, bool))| {
            if is_right_aligned { format!("{text:>width$}  ") } else { format!("{text:<width$}  ") }
        };
        lines
            .iter()
            .map(|line| String::from_iter(line.iter().zip(&formats).map(pad)).trim_end().to_owned() + "\n")
            .collect()
    }

    /// A list with an object for each row.
    pub fn json(&self) -> Value {
        let object = |row: &Vec<Cell>| {
            Map::from_iter(row.iter().filter_map(|cell| cell.stored.clone()).map(|(key, value)| (key.into(), value)))
        };
        self.rows.iter().map(object).collect()
    }
}

fn shown(row: &[Cell]) -> impl Iterator<Item = &(String, String)> {
    row.iter().filter_map(|cell| cell.shown.as_ref())
}
