-- The header's user_version and application_id are taken: each commit stamps them.

-- One row.
CREATE TABLE meta (
    deployment TEXT NOT NULL,
    party TEXT NOT NULL,
    -- Sealed, and empty inside: it opens only under the right master key.
    master_key_check BLOB NOT NULL,
    audit_pruned_through INTEGER NOT NULL,
    -- Authenticates both ends of the audit log, and the header's stamp, under the master key.
    audit_ends_tag BLOB NOT NULL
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
    origin TEXT NOT NULL,
    state TEXT NOT NULL,
    state_version INTEGER NOT NULL,
    -- 0 until the other party is known to have stored its share. Nothing is released before.
    confirmed INTEGER NOT NULL,
    -- Sealed under the master key, and bound to the columns above.
    share BLOB NOT NULL
) STRICT, WITHOUT ROWID;

-- Unconfirmed shares that a retry replaced because the peer said it had no such key. Nothing reads
-- them, but if that was a lie told to a restored database, the key is not lost.
CREATE TABLE replaced_keys AS SELECT * FROM keys;

-- A row here proves nothing: only the witness says which of its presignatures are unspent.
CREATE TABLE presignature_batches (
    id BLOB NOT NULL UNIQUE,
    epoch BLOB NOT NULL,
    peer TEXT NOT NULL,
    role TEXT NOT NULL,
    len INTEGER NOT NULL,
    -- Sealed under the master key and the witness's key, and bound to the columns above.
    presignatures BLOB NOT NULL
) STRICT;

-- In the order of their arrival, which is the order in which they are forgotten.
CREATE TABLE requests (
    -- The client's identity key, then its request id.
    id BLOB NOT NULL UNIQUE,
    bound_at INTEGER NOT NULL,
    -- Sealed: the request's fingerprint, then any signatures that this daemon released.
    outcome BLOB NOT NULL
) STRICT;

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
