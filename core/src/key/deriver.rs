//! Derives many paths without repeating the steps that they share.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::{CurveId, DerivedKey, KeyInfo, KeyKind, Path, PublicKey};
use crate::Invalid;
use crate::curve::with_curve;

const MAX_PARENTS: usize = 4096;

/// A root, and the steps from it.
type Place = (CurveId, PublicKey, [u8; 32], Vec<u32>);

/// The parents of recent paths, so that a request for one more deposit address costs one step.
#[derive(Default)]
pub struct Parents(Mutex<HashMap<Place, DerivedKey>>);

pub struct Deriver<'a> {
    pub(crate) key: &'a KeyInfo,
    parents: Option<&'a Parents>,
    last: Option<(Path, DerivedKey)>,
}

impl<'a> Deriver<'a> {
    pub fn new(key: &'a KeyInfo) -> Self {
        Self { key, parents: None, last: None }
    }

    pub fn remembering(key: &'a KeyInfo, parents: &'a Parents) -> Self {
        Self { parents: Some(parents), ..Self::new(key) }
    }

    pub fn curve(&self) -> CurveId {
        self.key.spec.scheme.curve
    }

    pub fn derive(&mut self, path: &Path) -> Result<DerivedKey, Invalid> {
        let Some((&index, above)) = path.steps().split_last() else { return Ok(self.key.root()) };
        if self.key.spec.kind == KeyKind::Messages {
            return Err(Invalid::new(
                "a `messages` key has no derived keys; drop the path, or use a `hashes` key",
            ));
        }
        if let Some((_, key)) = self.last.as_ref().filter(|(last, _)| last == path) {
            return Ok(*key);
        }
        let key = self.parent(above).and_then(|parent| self.step(parent, index));
        let key =
            key.ok_or_else(|| Invalid::new(format!("path {path} has no key; use the next index")))?;
        Ok(self.last.insert((path.clone(), key)).1)
    }

    fn parent(&self, steps: &[u32]) -> Option<DerivedKey> {
        let Some((&index, above)) = steps.split_last() else { return Some(self.key.root()) };
        let place = (self.curve(), self.key.public_key, self.key.chain_code, steps.to_vec());
        if let Some(known) = self.parents.and_then(|parents| parents.lock().get(&place).copied()) {
            return Some(known);
        }
        let parent = self.step(self.parent(above)?, index)?;
        if let Some(mut parents) = self.parents.map(Parents::lock) {
            if parents.len() >= MAX_PARENTS {
                parents.clear();
            }
            parents.insert(place, parent);
        }
        Some(parent)
    }

    fn step(&self, parent: DerivedKey, index: u32) -> Option<DerivedKey> {
        with_curve!(self.curve(), C => parent.child::<C>(index))
    }
}

impl Parents {
    fn lock(&self) -> MutexGuard<'_, HashMap<Place, DerivedKey>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
