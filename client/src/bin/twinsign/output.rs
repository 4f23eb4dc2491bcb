//! Results on stdout, for people or as JSON Lines.

use std::io::{self, BufWriter, Write};

use anyhow::{Context, Result};
use serde_json::Value;
use twinsign_core::printable;

#[derive(Clone, Copy)]
pub struct Output {
    json: bool,
}

impl Output {
    pub fn new(json: bool) -> Self {
        Self { json }
    }

    pub fn is_json(self) -> bool {
        self.json
    }

    /// One result. People get a line for each field.
    pub fn record(self, record: Value) -> Result<()> {
        if self.json {
            return self.rows([record], &[]);
        }
        let fields = record.as_object().into_iter().flatten();
        let width = fields.clone().map(|(name, _)| name.len()).max().unwrap_or(0);
        write_lines(fields.map(|(name, value)| format!("{name:width$}  {}", plain(value))))
    }

    /// Many results, a line each. People get only `columns`.
    pub fn rows(self, rows: impl IntoIterator<Item = Value>, columns: &[&str]) -> Result<()> {
        write_lines(rows.into_iter().map(|row| match self.json {
            true => row.to_string(),
            false => columns.iter().map(|name| plain(&row[name])).collect::<Vec<_>>().join(" "),
        }))
    }
}

fn plain(value: &Value) -> String {
    match value {
        // Hex and base64 are our own results, which must not be cut short.
        Value::String(text)
            if text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte)) =>
        {
            text.clone()
        }
        Value::String(text) => printable(text),
        Value::Array(values) if values.is_empty() => "none".into(),
        Value::Array(values) => values.iter().map(plain).collect::<Vec<_>>().join(", "),
        Value::Object(fields) => {
            let pairs = fields.iter().map(|(name, value)| format!("{name}={}", plain(value)));
            pairs.collect::<Vec<_>>().join(" ")
        }
        Value::Null => "-".into(),
        other => other.to_string(),
    }
}

pub fn write_lines(mut lines: impl Iterator<Item = String>) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    let written = lines.try_for_each(|line| writeln!(out, "{line}")).and_then(|()| out.flush());
    written.context("cannot write the results")
}
