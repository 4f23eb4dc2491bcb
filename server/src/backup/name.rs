//! A backup is named `SUBJECT.VERSION.REVISION.RECIPIENT.CHECKSUM.age`, where the subject is
//! `key.NAME` or `party`. So what is current and whole can be told without the identity.

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Stem {
    pub subject: String,
    /// The epoch, or a hash of the party's files.
    pub version: String,
    /// When it became current, in microseconds since the Unix epoch.
    pub revision: u64,
    pub recipient: String,
}

impl Stem {
    pub fn file_name(&self, contents: &[u8]) -> String {
        let Self { subject, version, revision, recipient } = self;
        format!("{subject}.{version}.{revision}.{recipient}.{}.age", short_hash(contents))
    }

    pub fn of(file_name: &str) -> Option<Self> {
        let [_, recipient, revision, version, subject] =
            file_name.strip_suffix(".age")?.rsplitn(5, '.').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        Some(Self {
            subject: subject.into(),
            version: version.into(),
            revision: revision.parse().ok()?,
            recipient: recipient.into(),
        })
    }
}

pub fn short_hash(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_hex()[..8].into()
}
