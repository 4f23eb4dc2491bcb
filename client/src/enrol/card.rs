//! The one public file that a party or a client hands to the others.

use std::fmt;
use std::io::{self, Read, Write};
use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use sha2::{Digest, Sha256};
use toml_edit::{Table, value};
use twinsign_core::Invalid;
use twinsign_core::api::{self, IdentityKey, Name};

use crate::config::parse_toml;
use crate::encryption::Recipient;
use crate::files;
use crate::transport::{Address, Authority};

const FORMAT: &str = "twinsign/card/v1";
const MAX_BYTES: usize = 64 << 10;

#[derive(Clone)]
pub struct Card {
    pub name: Name,
    pub identity_key: IdentityKey,
    pub tls_name: Name,
    pub authority: Authority,
    /// `None` for a client.
    pub party: Option<PartyDetails>,
}

#[derive(Clone)]
pub struct PartyDetails {
    pub address: Address,
    pub encryption_key: Recipient,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Fields {
    format: String,
    name: Name,
    identity_key: IdentityKey,
    tls_name: Name,
    address: Option<Address>,
    encryption_key: Option<Recipient>,
    ca: String,
}

impl Card {
    /// Only with a fingerprint that came by another way than the file did. `-` is stdin.
    pub fn read(path: &Path, fingerprints: &[Fingerprint]) -> Result<Self> {
        let mut text = String::new();
        let read = files::open(path)?.take(MAX_BYTES as u64 + 1).read_to_string(&mut text);
        let card = read.map_err(Into::into).and_then(|_| Self::parse(&text));
        let card = card.with_context(|| format!("{} is not a twinsign card", path.display()))?;
        // It does not say the right one, or people would paste that.
        ensure!(
            fingerprints.contains(&card.fingerprint()),
            "the card of {} has another fingerprint, so it is out of date or was changed on the way; \
             ask its owner to run `card` again and read you the fingerprint",
            card.name
        );
        Ok(card)
    }

    pub fn parse(text: &str) -> Result<Self> {
        ensure!(text.len() <= MAX_BYTES, "a card has at most {MAX_BYTES} bytes");
        let Fields { format, name, identity_key, tls_name, address, encryption_key, ca } =
            parse_toml(text)?;
        ensure!(format == FORMAT, "its format is not {FORMAT}");
        let is_common = ["localhost", "gateway"].contains(&&*tls_name.as_str().to_lowercase());
        ensure!(!is_common, "its TLS name is {tls_name}, which other certificates carry too");
        let party = match (address, encryption_key) {
            (Some(address), Some(encryption_key)) => Some(PartyDetails { address, encryption_key }),
            (None, None) => None,
            _ => bail!("a party's card has both `address` and `encryption_key`"),
        };
        let authority = Authority::parse(&ca, &tls_name).context("`ca`")?;
        Ok(Self { name, identity_key, tls_name, authority, party })
    }

    /// The card goes to stdout, and its fingerprint to stderr.
    pub fn print(&self) -> Result<()> {
        write!(io::stdout(), "{self}")?;
        eprintln!("fingerprint of {}: {}", self.name, self.fingerprint());
        Ok(())
    }

    pub fn as_party(&self) -> Result<&PartyDetails> {
        self.party.as_ref().with_context(|| format!("{} is a client, not a party", self.name))
    }

    /// Encoded anew, so that nothing else from the CA's file comes along, such as its key.
    pub fn ca_pem(&self) -> String {
        let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
        let encode = |der: &[u8]| pem::encode_config(&pem::Pem::new("CERTIFICATE", der), config);
        self.authority.certificates().iter().map(|certificate| encode(certificate)).collect()
    }

    /// Covers every value, and not the file's layout.
    pub fn fingerprint(&self) -> Fingerprint {
        let mut encoded = api::Fields::new(FORMAT);
        for (key, text) in self.fields() {
            encoded.push(key).push(text);
        }
        let hash = Sha256::digest(encoded.bytes());
        Fingerprint(std::array::from_fn(|index| hash[index]))
    }

    fn fields(&self) -> Vec<(&'static str, String)> {
        let mut fields = vec![
            ("format", FORMAT.into()),
            ("name", self.name.to_string()),
            ("identity_key", self.identity_key.to_string()),
            ("tls_name", self.tls_name.to_string()),
        ];
        if let Some(PartyDetails { address, encryption_key }) = &self.party {
            fields.push(("address", address.to_string()));
            fields.push(("encryption_key", encryption_key.to_string()));
        }
        fields.push(("ca", self.ca_pem()));
        fields
    }
}

impl fmt::Display for Card {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let fields = self.fields().into_iter().map(|(key, text)| (key, value(text)));
        write!(f, "# A twinsign card. It holds no secret.\n{}", Table::from_iter(fields))
    }
}

/// Short enough to read aloud. Forging a card for one takes a second preimage of 128 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fingerprint([u8; 16]);

impl FromStr for Fingerprint {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let digits = text.replace(|each: char| each.is_whitespace() || "-:".contains(each), "");
        hex::FromHex::from_hex(digits)
            .map(Self)
            .map_err(|_| Invalid::new("a fingerprint is eight groups of four hex digits"))
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0.chunks(2).map(hex::encode).collect::<Vec<_>>().join("-"))
    }
}
