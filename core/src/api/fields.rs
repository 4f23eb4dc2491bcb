/// The encoding of everything that an identity signs: each field is a 4-byte big-endian length
/// and then its bytes. Numbers are decimal text.
pub struct Fields(Vec<u8>);

impl Fields {
    pub fn new(domain: &str) -> Self {
        let mut fields = Self(Vec::with_capacity(256));
        fields.push(domain);
        fields
    }

    pub fn push(&mut self, field: impl AsRef<[u8]>) -> &mut Self {
        let field = field.as_ref();
        self.0.extend((field.len() as u32).to_be_bytes());
        self.0.extend(field);
        self
    }

    pub fn push_all<const N: usize>(&mut self, fields: [&str; N]) -> &mut Self {
        fields.iter().fold(self, Self::push)
    }

    pub fn push_text(&mut self, field: impl ToString) -> &mut Self {
        self.push(field.to_string())
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }
}
