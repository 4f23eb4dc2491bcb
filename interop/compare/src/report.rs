use std::fs;
use std::path::Path;

use crate::driver::Result;

const START: &str = "<!-- interop/compare writes from here -->\n";
const END: &str = "<!-- to here -->";

/// Times are in V.
pub struct Row {
    pub name: &'static str,
    pub offline: f64,
    pub online: f64,
    pub total: f64,
    /// As a multiple of the fastest peer's.
    pub speed: f64,
}

pub fn write(rows: &[Row], v: f64) -> Result<()> {
    let (docs, table) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs"), table(rows, v));
    print!("{table}");
    let page = fs::read_to_string(docs.join("performance.md"))?;
    let ((before, _), (_, after)) =
        page.split_once(START).zip(page.split_once(END)).ok_or("the page has lost its marks")?;
    fs::write(docs.join("performance.md"), [before, START, &table, END, after].concat())?;
    Ok(fs::write(docs.join("comparison.svg"), chart(rows))?)
}

fn figure(value: f64) -> String {
    format!(
        "{value:.*}",
        if value >= 100.0 {
            0
        } else if value >= 1.0 {
            1
        } else {
            2
        }
    )
}

fn table(rows: &[Row], v: f64) -> String {
    let line = |Row { name, offline, online, total, speed }: &Row| {
        let offline =
            if *offline == 0.0 { "none".into() } else { format!("{} V", figure(*offline)) };
        format!(
            "| {name} | {offline} | {} V | {} V | {} |\n",
            figure(*online),
            figure(*total),
            figure(*speed)
        )
    };
    let lines: String = rows.iter().map(line).collect();
    format!(
        "| Signer | Offline | Online | In all | Speed, beside the fastest peer |\n|---|---|---|---|---|\n{lines}\nV was {v:.0} µs.\n"
    )
}

fn chart(rows: &[Row]) -> String {
    let fastest = rows.iter().map(|row| row.speed).fold(1.0, f64::max);
    let bar = |(index, row): (usize, &Row)| {
        let (y, width) = (40 + 30 * index, (380.0 * row.speed / fastest).max(1.0));
        format!(
            "<text x='190' y='{0}' text-anchor='end'>{1}</text><rect x='200' y='{y}' width='{width:.0}' height='20' fill='#2b6cb0'/>\
             <text x='{2:.0}' y='{0}'>{3}×</text>\n",
            y + 15,
            row.name,
            206.0 + width,
            figure(row.speed)
        )
    };
    let bars: String = rows.iter().enumerate().map(bar).collect();
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='640' height='{}' font-family='sans-serif' font-size='14'>\n\
         <rect width='100%' height='100%' fill='white'/>\n\
         <text x='10' y='22' font-weight='bold'>Signatures for the same CPU time, beside the fastest peer</text>\n{bars}</svg>\n",
        45 + 30 * rows.len()
    )
}
