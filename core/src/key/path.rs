use std::fmt;
use std::str::FromStr;

use crate::Invalid;
use crate::invalid::quote;
use crate::text_enum::serde_as_text;

const FIRST_HARDENED: u32 = 1 << 31;

/// A BIP32 path of non-hardened steps. The default is the root, `m`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Path(Vec<u32>);
serde_as_text!(Path);

impl Path {
    pub const MAX_DEPTH: usize = 32;

    /// `None` if there are too many, or one is hardened.
    pub fn from_steps(steps: Vec<u32>) -> Option<Self> {
        (steps.len() <= Self::MAX_DEPTH && steps.iter().all(|&step| step < FIRST_HARDENED))
            .then_some(Self(steps))
    }

    pub fn starts_with(&self, prefix: &Self) -> bool {
        self.0.starts_with(&prefix.0)
    }

    pub fn steps(&self) -> &[u32] {
        &self.0
    }

    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }
}

impl FromStr for Path {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if text.is_empty() {
            return Ok(Self::default());
        }
        let mut parts = text.split('/').peekable();
        parts.next_if(|first| first.eq_ignore_ascii_case("m"));
        let steps = parts.take(Self::MAX_DEPTH + 1).map(parse_step).collect::<Result<Vec<_>, _>>();
        match steps {
            Ok(steps) if steps.len() <= Self::MAX_DEPTH => Ok(Self(steps)),
            Ok(_) => Err(Invalid::new(format!("more than {} steps", Self::MAX_DEPTH))),
            Err(cause) => Err(cause),
        }
        .map_err(|cause| cause.within(format_args!("path {}", quote(text))))
    }
}

fn parse_step(text: &str) -> Result<u32, Invalid> {
    let digits = text.strip_suffix(['\'', 'h', 'H']).unwrap_or(text);
    let index = digits.parse::<u32>().ok().filter(|_| !digits.starts_with('+'));
    match index {
        Some(index) if index < FIRST_HARDENED && digits == text => Ok(index),
        Some(_) => Err(Invalid::new(format!(
            "step {} is hardened, which needs the whole private key; use steps below {FIRST_HARDENED}",
            quote(text)
        ))),
        None => Err(Invalid::new(format!(
            "step {} is not a number below {FIRST_HARDENED}; a path looks like m/0/7",
            quote(text)
        ))),
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("m")?;
        self.0.iter().try_for_each(|step| write!(f, "/{step}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn common_spellings_give_one_path() {
        for (typed, canonical) in [
            ("", "m"),
            ("m", "m"),
            ("M/0/7", "m/0/7"),
            ("0/7", "m/0/7"),
            ("m/2147483647", "m/2147483647"),
        ] {
            assert_eq!(typed.parse::<Path>().unwrap().to_string(), canonical);
        }
    }

    #[test]
    fn bad_paths_name_the_cause() {
        let deep = "/1".repeat(Path::MAX_DEPTH + 1);
        for (typed, cause) in [
            ("m/44'/0", "hardened"),
            ("m/44h", "hardened"),
            ("m/2147483648", "hardened"),
            ("m//1", "not a number"),
            ("m/", "not a number"),
            ("m/-1", "not a number"),
            ("m/+1", "not a number"),
            ("m/4294967296", "not a number"),
            (&format!("m{deep}"), "more than 32 steps"),
        ] {
            let error = typed.parse::<Path>().unwrap_err().to_string();
            assert!(error.contains(cause), "{typed}: {error}");
        }
    }
}
