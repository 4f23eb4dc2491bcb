use twinsign_core::Invalid;
use twinsign_core::key::Epoch;
use twinsign_proto::v1;

use crate::store::BatchId;

/// Names some of the presignatures of one batch, to both parties.
#[derive(Clone, Copy)]
pub struct Set {
    pub epoch: Epoch,
    pub batch: BatchId,
    /// Bit i stands for presignature i.
    pub members: u64,
}

impl Set {
    /// How many fit in one message of the peer link.
    pub const PER_MESSAGE: usize = 4096;

    pub fn len(&self) -> usize {
        self.members.count_ones() as usize
    }

    pub fn whole_batch(self) -> Self {
        Self { members: u64::MAX, ..self }
    }
}

impl From<&Set> for v1::PresignatureSet {
    fn from(set: &Set) -> Self {
        Self { epoch: set.epoch.0.into(), batch_id: set.batch.into(), members: set.members }
    }
}

impl TryFrom<v1::PresignatureSet> for Set {
    type Error = Invalid;

    fn try_from(set: v1::PresignatureSet) -> Result<Self, Invalid> {
        Ok(Self {
            epoch: Epoch(Invalid::unless_sized("an epoch", &set.epoch)?),
            batch: Invalid::unless_sized("a batch id", &set.batch_id)?,
            members: set.members,
        })
    }
}
