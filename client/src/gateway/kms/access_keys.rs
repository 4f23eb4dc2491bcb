//! Who may call, from a file in the format of `~/.aws/credentials`.

use std::collections::HashMap;
use std::path::Path;

use rand::RngExt;
use rand::rand_core::UnwrapErr;
use rand::rngs::SysRng;
use zeroize::Zeroizing;

use crate::Error;
use crate::config::read_text;

/// Anyone who sees one request can try secrets against it at leisure.
const MIN_SECRET_LEN: usize = 32;

#[derive(Default)]
pub struct AccessKeys(HashMap<String, Zeroizing<String>>);

impl AccessKeys {
    /// The text of a file with one new key.
    pub fn generate() -> Zeroizing<String> {
        let (id, secret): ([u8; 8], [u8; 20]) = UnwrapErr(SysRng).random();
        let (id, secret) = (hex::encode_upper(id), Zeroizing::new(hex::encode(secret)));
        format!("[default]\naws_access_key_id = TWIN{id}\naws_secret_access_key = {}\n", *secret)
            .into()
    }

    /// Every profile counts. No error repeats any of the text.
    pub fn load(path: &Path) -> Result<Self, Error> {
        let (text, mut keys) = (read_text(path)?, HashMap::new());
        let lines: Vec<_> = text.split(['\n', '\r']).map(str::trim).collect();
        for (index, profile) in lines.split(|line| line.starts_with('[')).enumerate() {
            // With a header lost, it would not be clear which keys are meant to work.
            let value_of = |wanted| {
                let pairs = profile.iter().filter_map(|line| line.split_once('='));
                let mut values = pairs.filter(|(name, _)| name.trim().eq_ignore_ascii_case(wanted));
                match (values.next(), values.next()) {
                    (None, _) => Ok(None),
                    (Some((_, value)), None) if index > 0 => Ok(Some(value.trim())),
                    _ => Err(Error::in_file(
                        path,
                        format!("each {wanted} needs a [profile] line of its own above it"),
                    )),
                }
            };
            match (value_of("aws_access_key_id")?, value_of("aws_secret_access_key")?) {
                (None, None) => {}
                (Some(id), Some(secret))
                    if secret.len() >= MIN_SECRET_LEN && !keys.contains_key(id) =>
                {
                    keys.insert(id.to_owned(), secret.to_owned().into());
                }
                _ => {
                    let cause = format!(
                        "each profile needs an aws_access_key_id of its own, and an aws_secret_access_key of at least {MIN_SECRET_LEN} characters"
                    );
                    return Err(Error::in_file(path, cause));
                }
            }
        }
        if keys.is_empty() {
            Err(Error::in_file(path, "holds no aws_access_key_id"))
        } else {
            Ok(Self(keys))
        }
    }

    pub(super) fn secret_of(&self, id: &str) -> Option<&str> {
        self.0.get(id).map(|secret| secret.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(text: &str) -> Result<Vec<String>, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        let keys = AccessKeys::load(file.path()).map_err(|error| error.to_string())?;
        Ok(keys.0.into_keys().collect())
    }

    #[test]
    fn a_file_is_read_as_saved_and_an_unclear_one_is_refused() {
        let key = |id| {
            format!("AWS_ACCESS_KEY_ID={id}\r\n\r\naws_secret_access_key = {}\r\n", "s".repeat(32))
        };
        let revoked = key("B").replace("AWS", "# AWS").replace("aws", "; aws");
        assert_eq!(
            load(&format!("\u{feff}[a]\r\n{}[b]\n{revoked}", key("A"))),
            Ok(vec!["A".into()])
        );
        for unclear in [
            key("A"),
            format!("[a]\n{}{}", key("A"), key("B")),
            format!("[a]\n{}", key("A").replace("ssss", "s")),
        ] {
            assert!(load(&unclear).is_err_and(|error| !error.contains("ssss")));
        }
    }
}
