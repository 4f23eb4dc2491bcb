-- The header's user_version and application_id are taken: each commit stamps them.

-- One row.
CREATE TABLE meta (
    deployment TEXT NOT NULL,
    party TEXT NOT NULL,
    -- Sealed under the master key. It protects request outcomes and the audit log, which hold no
    -- secret, so a new master key need not rewrite them.
    records_key BLOB NOT NULL,
    audit_pruned_through INTEGER NOT NULL,
    -- Authenticates both ends of the audit log, and the header's stamp, under the master key.
    audit_ends_tag BLOB NOT NULL,
    -- How many requests have ever been added to `spends`. The guard directory has it too.
    spends_counted INTEGER NOT NULL
) STRICT;

CREATE TABLE keys (
    name TEXT NOT NULL PRIMARY KEY,
    id BLOB NOT NULL,
    curve TEXT NOT NULL,
    kind TEXT NOT NULL,
    mta TEXT NOT NULL,
    -- Sorted, and joined by spaces.
    parties TEXT NOT NULL,
    public_key BLOB NOT NULL,
    chain_code BLOB NOT NULL,
    epoch BLOB NOT NULL,
    origin TEXT NOT NULL,
    state TEXT NOT NULL,
    state_version INTEGER NOT NULL,
    -- When this epoch and state became current, in microseconds. It orders the backups.
    revision INTEGER NOT NULL,
    -- While deletion is pending: when this party's waiting period ends.
    deletable_at INTEGER NOT NULL,
    -- 0 until every party is known to have stored its share. Nothing is released before.
    confirmed INTEGER NOT NULL,
    -- Every party's signature on the epoch, for any party that has missed it.
    certificate BLOB NOT NULL,
    -- 1 once the leader has said that it never signed the share that waits here.
    disowned INTEGER NOT NULL,
    -- Audit events as JSON: the last changes of state, or until the key is confirmed, the record to
    -- write then.
    acts TEXT NOT NULL,
    shares_row INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- A key's share and, during a refresh, the next one: sealed under the master key, and bound to the
-- key's row. Rows here are only appended, or overwritten at the same length. SQLite never moves
-- such a row, so it leaves no stray copy of an old share in a page.
CREATE TABLE shares (
    shares_row INTEGER PRIMARY KEY,
    sealed BLOB NOT NULL
) STRICT;

-- A row here proves nothing: only the witness says which of its presignatures are unspent.
CREATE TABLE presignature_batches (
    id BLOB NOT NULL UNIQUE,
    epoch BLOB NOT NULL,
    peer TEXT NOT NULL,
    role TEXT NOT NULL,
    len INTEGER NOT NULL,
    -- Sealed under the master key, the witness's salt and the key's share, and bound to the
    -- columns above. So a stray copy is unreadable once that share is gone.
    presignatures BLOB NOT NULL
) STRICT;

-- What a pair prepares once for a multiplication. One that does not open is made again.
CREATE TABLE pair_setups (
    peer TEXT NOT NULL,
    curve TEXT NOT NULL,
    mta TEXT NOT NULL,
    -- Sealed under the master key, and bound to the columns above, the peer's identity and our role.
    sealed BLOB NOT NULL,
    PRIMARY KEY (peer, curve, mta)
) STRICT;

-- In the order of their arrival, which is the order in which they are forgotten.
CREATE TABLE requests (
    -- The client's identity key, then its request id.
    id BLOB NOT NULL UNIQUE,
    bound_at INTEGER NOT NULL,
    -- Sealed: the request's fingerprint, then any signatures that this daemon released.
    outcome BLOB NOT NULL
) STRICT;

-- What was signed under a cap over a rolling window.
CREATE TABLE spends (
    -- The client, the key and the asset.
    counter TEXT NOT NULL,
    -- Since the Unix epoch.
    minute INTEGER NOT NULL,
    -- 32 bytes each, big-endian.
    value BLOB NOT NULL,
    fee BLOB NOT NULL,
    PRIMARY KEY (counter, minute)
) STRICT, WITHOUT ROWID;

-- Mirrored in the guard directory. A scope is frozen if either place says so.
CREATE TABLE freezes (
    scope TEXT NOT NULL PRIMARY KEY,
    reason TEXT NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE audit (
    seq INTEGER PRIMARY KEY,
    time INTEGER NOT NULL,
    -- The record, exactly as it is exported.
    line TEXT NOT NULL,
    -- Authenticates the line under the master key.
    tag BLOB NOT NULL
) STRICT;
