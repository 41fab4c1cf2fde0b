CREATE TABLE items (key BLOB PRIMARY KEY, used REAL NOT NULL, value BLOB NOT NULL);

CREATE INDEX items_by_use ON items (used);
