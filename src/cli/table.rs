//! The one table type. A command fills it once, and renders it as aligned text, as Markdown or as JSON.
//!
//! A row with `Cell::text("kernel", "ntt").json("name", "ntt")` and `Cell::hidden("sm", 90)` shows `ntt` under the
//! heading `kernel`, and its JSON is `{"name": "ntt", "sm": 90}`.

use serde::Serialize;
use serde_json::{Map, Value, json};

/// One value of a row. It is shown under a heading, or stored in the row's JSON object, or both.
#[derive(Clone, Default)]
pub struct Cell {
    /// The column's heading, and the text in this row. A heading may have two lines.
    shown: Option<(String, String)>,
    is_right_aligned: bool,
    stored: Map<String, Value>,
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
    pub fn hidden(key: &'static str, value: impl Serialize) -> Self {
        Self::default().json(key, value)
    }

    /// Also stores `value` under `key` in the row's JSON object.
    pub fn json(self, key: &'static str, value: impl Serialize) -> Self {
        self.json_fields(json!({key: value}))
    }

    /// Also stores every field of a struct or JSON object in the row's JSON object.
    pub fn json_fields(mut self, object: impl Serialize) -> Self {
        self.stored.extend(json!(object).as_object().cloned().unwrap_or_default());
        self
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
    /// Joins every `count` rows into one wide row. Their first `shared` cells are the same, and appear only once.
    pub fn side_by_side(&self, count: usize, shared: usize) -> Self {
        let join = |rows: &[Vec<Cell>]| {
            Vec::from_iter(rows[0][..shared].iter().chain(rows.iter().flat_map(|row| &row[shared..])).cloned())
        };
        self.rows.chunks(count).map(join).collect()
    }

    /// Each column's heading, and whether it is right-aligned.
    fn columns(&self) -> impl Iterator<Item = (&str, bool)> {
        let cells = self.rows.iter().take(1).flatten();
        cells.filter_map(|cell| Some((cell.shown.as_ref()?.0.as_str(), cell.is_right_aligned)))
    }

    /// The shown text of each row.
    fn body(&self) -> impl Iterator<Item = Vec<&str>> {
        self.rows.iter().map(|row| row.iter().filter_map(|cell| Some(cell.shown.as_ref()?.1.as_str())).collect())
    }

    /// Columns that are two spaces apart, under their headings. An empty table has no text.
    pub fn text(&self) -> String {
        let (upper, lower): (Vec<_>, Vec<_>) =
            self.columns().map(|(heading, _)| heading.split_once('\n').unwrap_or(("", heading))).unzip();
        let headings = [upper, lower].into_iter().filter(|line| !line.concat().is_empty());
        let lines = Vec::from_iter(headings.chain(self.body()));
        let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0);
        let formats =
            Vec::from_iter(self.columns().enumerate().map(|(column, (_, is_right))| (width(column), is_right)));
        let pad = |(text, &(width, is_right_aligned)): (&&str, &(usize, bool))| {
            if is_right_aligned { format!("{text:>width$}  ") } else { format!("{text:<width$}  ") }
        };
        let render = |line: &Vec<&str>| String::from_iter(line.iter().zip(&formats).map(pad));
        lines.iter().map(|line| render(line).trim_end().to_owned() + "\n").collect()
    }

    /// A Markdown table, with every cell escaped. The table must have a row.
    pub fn markdown(&self) -> String {
        let line = |texts: Vec<&str>| format!("| {} |\n", Vec::from_iter(texts.into_iter().map(escaped)).join(" | "));
        let headings = line(self.columns().map(|(heading, _)| heading).collect());
        let rule = String::from_iter(self.columns().map(|(_, is_right)| if is_right { "--:|" } else { "---|" }));
        format!("{headings}|{rule}\n{}", String::from_iter(self.body().map(line)))
    }

    /// One JSON object for each row.
    pub fn objects(&self) -> impl Iterator<Item = Value> {
        self.rows.iter().map(|row| row.iter().flat_map(|cell| cell.stored.clone()).collect())
    }

    /// A JSON list with an object for each row.
    pub fn json(&self) -> Value {
        self.objects().collect()
    }
}

/// Escapes `text` so that Markdown shows it literally, on one line.
pub fn escaped(text: &str) -> String {
    let escape = |c: char| if "\\`*_[]<>|&~$#!".contains(c) { format!("\\{c}") } else { c.to_string() };
    text.replace(char::is_control, " ").chars().map(escape).collect()
}
