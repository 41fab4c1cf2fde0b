-- This replaces `shelves`, whose rows are plain text. A gateway moves them here, since it takes its secret.
CREATE TABLE cache_entries (
    id /* sqlite: BLOB */ /* postgresql: BYTEA */ NOT NULL PRIMARY KEY,
    cache TEXT NOT NULL,
    owner /* sqlite: BLOB */ /* postgresql: BYTEA */ NOT NULL,
    used DOUBLE PRECISION NOT NULL,
    size BIGINT NOT NULL,
    value /* sqlite: BLOB */ /* postgresql: BYTEA */ NOT NULL
);

CREATE INDEX cache_entries_by_use ON cache_entries (cache, used, owner, size);
