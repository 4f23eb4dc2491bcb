/// Input that cannot be used. The text names the cause and is safe to show and to log.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(String);

impl Invalid {
    pub fn new(cause: impl Into<String>) -> Self {
        Self(cause.into())
    }

    /// Says where in a larger input the fault is.
    pub fn within(self, place: impl std::fmt::Display) -> Self {
        Self(format!("{place}: {}", self.0))
    }

    /// Takes `bytes` as an array, or names `what` has the wrong length.
    pub fn unless_sized<const N: usize>(what: &str, bytes: &[u8]) -> Result<[u8; N], Self> {
        let wrong = |_| Self(format!("{what} must be {N} bytes, not {}", bytes.len()));
        bytes.try_into().map_err(wrong)
    }
}

/// A remote party's error message, with no control characters and of bounded length.
pub fn printable(text: &str) -> String {
    text.chars().take(600).map(|each| if each.is_control() { ' ' } else { each }).collect()
}

/// Someone else's text, escaped and cut short so that it stays text in a message or a log.
pub(crate) fn quote(text: &str) -> String {
    const SHOWN: usize = 80;
    let shown: String = text.chars().take(SHOWN).collect();
    let cut = if shown.len() < text.len() { "…" } else { "" };
    format!("{shown:?}{cut}")
}
