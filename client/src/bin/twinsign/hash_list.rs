//! Reads a list of hashes as people save it, one line at a time.

use std::io::{BufReader, Read};

use anyhow::{Context, Result, ensure};
use twinsign_core::api::parse_hex;
use twinsign_core::key::Path;

const MAX_LINE_BYTES: usize = 4096;

/// A hash, and its own path if it has one.
pub type Listed = ([u8; 32], Option<Path>);

pub enum Line {
    Hash(Listed),
    /// A title or column name above the first hash, by its line number.
    Header(u64),
}

pub struct HashList<R> {
    reader: BufReader<R>,
    previous_byte: u8,
    line_number: u64,
    seen_hash: bool,
    seen_header: bool,
    has_paths: Option<bool>,
}

impl<R: Read> HashList<R> {
    pub fn new(reader: R) -> Self {
        Self {
            reader: BufReader::new(reader),
            previous_byte: 0,
            line_number: 0,
            seen_hash: false,
            seen_header: false,
            has_paths: None,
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
            let text = line.trim_matches(is_padding);
            if text.is_empty() || text.starts_with('#') {
                continue;
            }
            if !self.seen_hash && is_header(text) {
                self.seen_header = true;
                return Ok(Some(Line::Header(self.line_number)));
            }
            self.seen_hash = true;
            // Only with its m, so that no other column passes for a path. A ' after it hardens it.
            let columns = line.trim_start_matches(is_padding).split_once(is_padding);
            let trim_path = |rest| {
                str::trim_start_matches(rest, is_padding)
                    .trim_end_matches(|c| c != '\'' && is_padding(c))
            };
            let (hash, path) = match columns.map(|(hash, rest)| (hash, trim_path(rest))) {
                Some((hash, path)) if path.starts_with(['m', 'M']) => (hash, Some(path.parse()?)),
                _ => (text, None),
            };
            let hash = parse_hex("a hash", hash)?;
            // An empty cell must not mean the root key.
            let has_paths = *self.has_paths.get_or_insert(path.is_some());
            ensure!(
                has_paths == path.is_some(),
                "every hash needs a path, or none; the root's is m"
            );
            return Ok(Some(Line::Hash((hash, path))));
        }
    }
}

/// What editors and spreadsheets put around a column.
fn is_padding(c: char) -> bool {
    c.is_whitespace() || "\u{feff}\"',;".contains(c)
}

/// Words, with nothing in them that could be a mistyped hash. That must be an error, because
/// skipping it would pair every later signature with the wrong line.
fn is_header(text: &str) -> bool {
    let longest_hex_run = text.split(|c: char| !c.is_ascii_hexdigit()).map(str::len).max();
    text.len() < 60
        && !text.to_ascii_lowercase().starts_with("0x")
        && text.contains(|c: char| c.is_alphabetic() && !c.is_ascii_hexdigit())
        && !text.split(is_padding).any(|cell| cell.contains("m/") && cell.parse::<Path>().is_ok())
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
            Ok(Line::Hash((hash, _))) => Some(Ok(hash)),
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
    fn a_line_may_have_a_path() {
        let path_in = |line: String| match HashList::new(line.as_bytes()).next().unwrap() {
            Ok(Line::Hash((_, path))) => path.unwrap().to_string(),
            other => format!("{:#}", other.err().unwrap()),
        };
        let hash = "ab".repeat(32);
        for line in [
            format!("{hash} m/0/7"),
            format!("\"{hash}\",\"M/0/7\"\r\n"),
            format!("{hash};\tm/0/7"),
        ] {
            assert_eq!(path_in(line), "m/0/7");
        }
        for path in ["m/44'/0", "m/0/7'", "m/0/7',"] {
            assert!(path_in(format!("{hash},{path}")).contains("hardened"));
        }
        for no_hash in [",m/0/7", "pending,m/0/7"] {
            assert!(path_in(no_hash.into()).contains("not a hex digit"));
        }
        let gap = format!("{hash},m/1\n{hash},\n");
        assert!(HashList::new(gap.as_bytes()).nth(1).unwrap().is_err());
        assert!(path_in(format!("{hash},7")).contains("not a hex digit"));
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
