//! Reads a list of hashes as people save it, one line at a time.

use std::io::{BufReader, Read};

use anyhow::{Context, Result, ensure};
use twinsign_core::api::parse_hex;

const MAX_LINE_BYTES: usize = 4096;

pub enum Line {
    Hash([u8; 32]),
    /// A title or column name above the first hash, by its line number.
    Header(u64),
}

pub struct HashList<R> {
    reader: BufReader<R>,
    previous_byte: u8,
    line_number: u64,
    seen_hash: bool,
    seen_header: bool,
}

impl<R: Read> HashList<R> {
    pub fn new(reader: R) -> Self {
        Self {
            reader: BufReader::new(reader),
            previous_byte: 0,
            line_number: 0,
            seen_hash: false,
            seen_header: false,
        }
    }

    /// A line ends at LF, CRLF, or the lone CR of some spreadsheets.
    fn read_line(&mut self) -> Result<Option<String>> {
        let mut line = Vec::new();
        for byte in (&mut self.reader).bytes() {
            let byte = byte?;
            match (std::mem::replace(&mut self.previous_byte, byte), byte) {
                (b'\r', b'\n') => continue,
                (_, b'\r' | b'\n') => line.push(b'\n'),
                _ => line.push(byte),
            }
            ensure!(line.len() <= MAX_LINE_BYTES, "too long; put one hash on each line");
            if line.ends_with(b"\n") {
                break;
            }
        }
        let line = String::from_utf8(line).ok().context("cannot be read as UTF-8 text")?;
        Ok(Some(line).filter(|line| !line.is_empty()))
    }

    fn next_line(&mut self) -> Result<Option<Line>> {
        loop {
            self.line_number += 1;
            let Some(line) = self.read_line()? else {
                ensure!(
                    self.seen_hash || !self.seen_header,
                    "the text ends with no hash of 64 hex digits"
                );
                return Ok(None);
            };
            // What editors and spreadsheets put around a single column.
            let text =
                line.trim_matches(|c: char| c.is_whitespace() || "\u{feff}\"',;".contains(c));
            if text.is_empty() || text.starts_with('#') {
                continue;
            }
            if !self.seen_hash && is_header(text) {
                self.seen_header = true;
                return Ok(Some(Line::Header(self.line_number)));
            }
            self.seen_hash = true;
            return Ok(Some(Line::Hash(parse_hex("a hash", text)?)));
        }
    }
}

/// Words, with nothing in them that could be a mistyped hash. That must be an error, because
/// skipping it would pair every later signature with the wrong line.
fn is_header(text: &str) -> bool {
    let longest_hex_run = text.split(|c: char| !c.is_ascii_hexdigit()).map(str::len).max();
    text.len() < 60
        && !text.to_ascii_lowercase().starts_with("0x")
        && text.contains(|c: char| c.is_alphabetic() && !c.is_ascii_hexdigit())
        && longest_hex_run <= Some(8)
}

impl<R: Read> Iterator for HashList<R> {
    type Item = Result<Line>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_line().with_context(|| format!("line {}", self.line_number)).transpose()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: impl AsRef<[u8]>) -> Result<Vec<[u8; 32]>> {
        let hashes = HashList::new(text.as_ref()).filter_map(|line| match line {
            Ok(Line::Hash(hash)) => Some(Ok(hash)),
            Ok(Line::Header(_)) => None,
            Err(error) => Some(Err(error)),
        });
        hashes.collect()
    }

    #[test]
    fn a_file_as_people_save_it_gives_the_same_hashes() {
        let (a, b) = ("ab".repeat(32), "0c".repeat(32));
        for text in [
            format!("{a}\n{b}"),
            format!("{a}\r{b}\r"),
            format!("\u{feff}{a}\r\n{b}\r\n"),
            format!("\n 0x{}\t\n\n\n0X{b}\n\n", a.to_uppercase()),
            format!("Withdrawals 2027-01-02\n\ntx_hash\n{a}\n# second\n{b}\n"),
            format!("\"hash\",\n\"{a}\",\n,\n\"{b}\";\n"),
        ] {
            assert_eq!(read(&text).unwrap(), [[0xab; 32], [0x0c; 32]], "{text:?}");
        }
    }

    #[test]
    fn a_damaged_line_is_never_skipped() {
        let good = "ab".repeat(32);
        for (text, cause) in [
            (format!("{}\n{good}", &good[2..]), "line 1: a hash must be 32 bytes"),
            (format!("{}z\n{good}", &good[1..]), "'z'"),
            (format!("{}\n{good}", "zz".repeat(32)), "line 1"),
            (format!("0xzz\n{good}"), "line 1"),
            (format!("1.2E+63\n{good}"), "line 1"),
            (format!("{good}\r\n\r\nhash\n"), "line 3"),
            (format!("{good}  file.bin"), "' '"),
            ("hello".into(), "no hash"),
            (good.repeat(100), "too long"),
        ] {
            let error = format!("{:#}", read(&text).unwrap_err());
            assert!(error.contains(cause), "{text}: {error}");
        }
        assert!(format!("{:#}", read(b"\xff\xfea\0").unwrap_err()).contains("UTF-8"));
    }
}
