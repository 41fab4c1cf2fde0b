-- A cache's own file gets the two tables that the caches have in PostgreSQL.
ALTER TABLE items RENAME TO shelves;

ALTER TABLE shelves ADD COLUMN shelf TEXT NOT NULL DEFAULT '';

CREATE TABLE cache_entries (
    id BLOB NOT NULL PRIMARY KEY,
    cache TEXT NOT NULL,
    owner BLOB NOT NULL,
    used DOUBLE PRECISION NOT NULL,
    size BIGINT NOT NULL,
    value BLOB NOT NULL
);

CREATE INDEX cache_entries_by_use ON cache_entries (cache, used, owner, size);
