//! Changes a config file, and keeps its comments, its owner and its mode.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use toml_edit::{ArrayOfTables, DocumentMut, Item, Table, value};
use twinsign_core::api::{IdentityKey, Name};

use super::Card;
use crate::config::{parse_toml, read_text};
use crate::files;

pub struct Editor {
    path: PathBuf,
    document: DocumentMut,
    authorities: Vec<(PathBuf, String)>,
    /// On the folder. Without it, one change could undo another, such as a revocation.
    _lock: File,
}

impl Editor {
    pub fn open(path: &Path) -> Result<Self> {
        let named = || path.display().to_string();
        let path = std::path::absolute(path)?;
        let _lock = File::open(path.parent().unwrap_or(&path)).with_context(named)?;
        _lock.lock()?;
        let text = read_text(&path)?;
        // First, because the editing parser's message would quote the line.
        parse_toml::<toml::Table>(&text).with_context(named)?;
        Ok(Self { document: text.parse()?, path, authorities: Vec::new(), _lock })
    }

    pub(super) fn set_deployment(&mut self, name: String) {
        self.document["deployment"] = value(name);
    }

    pub(super) fn replace_identity(&mut self, party: &Name, identity: &IdentityKey) {
        for list in ["peers", "parties"] {
            let entries = self.document.get_mut(list).and_then(Item::as_array_of_tables_mut);
            for entry in entries
                .into_iter()
                .flat_map(ArrayOfTables::iter_mut)
                .filter(|entry| is_named(entry, party))
            {
                entry["identity_key"] = value(identity.to_string());
            }
        }
    }

    /// Keeps each entry's comment with it.
    pub(super) fn sort_by_name(&mut self, list: &str) -> Result<()> {
        let entries = self.list(list)?;
        let mut sorted: Vec<Table> = entries.iter().cloned().collect();
        sorted.sort_by_key(|entry| entry.get("name").and_then(Item::as_str).map(str::to_owned));
        for (place, mut entry) in entries.iter_mut().zip(sorted) {
            entry.set_position(place.position());
            *place = entry;
        }
        Ok(())
    }

    /// Adds the card's owner to `list`, under `comment`, or updates its CA. Its identity never changes.
    pub fn pin(&mut self, list: &str, card: &Card, comment: &str) -> Result<&mut Table> {
        let (name, identity_key) = (card.name.as_str(), card.identity_key.to_string());
        let file = format!("{name}-ca.pem");
        ensure!(
            !self.is_used_by_another(&file, list, &card.name),
            "{file} is in use for someone else, so {name} needs another name"
        );
        self.authorities.push((self.path.with_file_name(&file), card.ca_pem()));

        let entries = self.list(list)?;
        let index = position(entries, &card.name).unwrap_or_else(|| {
            let mut entry = Table::from_iter([("name", name), ("identity_key", &identity_key)]);
            entry.decor_mut().set_prefix(format!("\n# {comment}\n"));
            entries.push(entry);
            entries.len() - 1
        });
        let entry = entries.get_mut(index).context("the entry is gone")?;
        let pinned =
            entry.get("identity_key").and_then(Item::as_str).map(str::parse::<IdentityKey>);
        ensure!(
            pinned == Some(Ok(card.identity_key)),
            "another identity is already pinned as {name}"
        );
        entry["ca"] = value(file);
        if card.tls_name == card.name {
            entry.remove("tls_name");
        } else {
            entry["tls_name"] = value(card.tls_name.as_str());
        }
        Ok(entry)
    }

    /// Says whether it was there.
    pub fn remove(&mut self, list: &str, name: &Name) -> Result<bool> {
        let entries = self.list(list)?;
        Ok(position(entries, name).map(|index| entries.remove(index)).is_some())
    }

    /// Writes nothing unless the new text passes `check`.
    pub fn save(self, check: impl FnOnce(&str) -> Result<()>) -> Result<()> {
        let text = self.document.to_string();
        check(&text).context("the config is unchanged")?;
        for (path, pem) in &self.authorities {
            files::rewrite(path, pem, &self.path)?;
        }
        files::rewrite(&self.path, &text, &self.path)
    }

    fn list(&mut self, list: &str) -> Result<&mut ArrayOfTables> {
        let entries = self.document.entry(list).or_insert(ArrayOfTables::new().into());
        entries.as_array_of_tables_mut().with_context(|| format!("write `{list}` as [[{list}]]"))
    }

    fn is_used_by_another(&self, file: &str, own_list: &str, own_name: &Name) -> bool {
        let names_it = |table: &Table| {
            let path = table.get("ca").and_then(Item::as_str);
            path.is_some_and(|path| {
                self.path.with_file_name(path) == self.path.with_file_name(file)
            })
        };
        let is_other = |list, entry: &Table| list != own_list || !is_named(entry, own_name);
        names_it(&self.document)
            || self.document.iter().any(|(list, entries)| {
                let mut entries = entries.as_array_of_tables().into_iter().flatten();
                entries.any(|entry| is_other(list, entry) && names_it(entry))
            })
    }
}

fn is_named(entry: &Table, name: &Name) -> bool {
    entry.get("name").and_then(Item::as_str) == Some(name.as_str())
}

fn position(entries: &ArrayOfTables, name: &Name) -> Option<usize> {
    entries.iter().position(|entry| is_named(entry, name))
}
