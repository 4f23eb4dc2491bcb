//! Text that callers choose. Both types are plain ASCII, so they are safe in logs and paths.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use crate::Invalid;
use crate::invalid::quote;
use crate::text_enum::serde_as_text;

/// The name of a key, party, client or deployment.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Name(Arc<str>);
serde_as_text!(Name);

impl Name {
    pub const MAX_LEN: usize = 64;

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Name {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let valid = text.len() <= Self::MAX_LEN
            && text.starts_with(|first: char| first.is_ascii_alphanumeric())
            && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
        if !valid {
            return Err(Invalid::new(format!(
                "the name {} must be 1 to {} letters, digits, '.', '_' or '-', and start with a letter or digit",
                quote(text),
                Self::MAX_LEN
            )));
        }
        Ok(Self(text.into()))
    }
}

impl TryFrom<String> for Name {
    type Error = Invalid;

    fn try_from(text: String) -> Result<Self, Invalid> {
        text.parse()
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// A client's name for one request, which makes a retry safe.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RequestId(Arc<str>);
serde_as_text!(RequestId);

impl RequestId {
    pub const MAX_LEN: usize = 128;

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for RequestId {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let valid = (1..=Self::MAX_LEN).contains(&text.len())
            && text.bytes().all(|byte| byte.is_ascii_graphic());
        if !valid {
            return Err(Invalid::new(format!(
                "the request id {} must be 1 to {} printable ASCII characters without spaces",
                quote(text),
                Self::MAX_LEN
            )));
        }
        Ok(Self(text.into()))
    }
}

impl From<uuid::Uuid> for RequestId {
    fn from(uuid: uuid::Uuid) -> Self {
        Self(uuid.to_string().into())
    }
}

impl fmt::Display for RequestId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}
