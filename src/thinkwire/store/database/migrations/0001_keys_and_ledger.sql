-- The number of the last migration that ran. Every release looks for it under these names.
CREATE TABLE alembic_version (
    version_num VARCHAR(32) NOT NULL,
    CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO alembic_version VALUES ('0001');

CREATE TABLE keys (
    name TEXT NOT NULL PRIMARY KEY,
    digest TEXT NOT NULL UNIQUE,
    created DOUBLE PRECISION NOT NULL,
    revoked DOUBLE PRECISION,
    rules TEXT NOT NULL
);

CREATE TABLE ledger (
    time DOUBLE PRECISION NOT NULL,
    id TEXT NOT NULL,
    api TEXT NOT NULL,
    key TEXT NOT NULL,
    requested TEXT NOT NULL,
    model TEXT NOT NULL,
    dialect TEXT NOT NULL,
    outcome TEXT NOT NULL,
    error TEXT NOT NULL,
    stream BOOLEAN NOT NULL,
    status BIGINT NOT NULL,
    prompt_tokens BIGINT NOT NULL,
    cached_tokens BIGINT NOT NULL,
    completion_tokens BIGINT NOT NULL,
    reasoning_tokens BIGINT NOT NULL,
    billed_prompt_tokens BIGINT NOT NULL,
    billed_completion_tokens BIGINT NOT NULL,
    first_token DOUBLE PRECISION,
    first_answer DOUBLE PRECISION,
    duration DOUBLE PRECISION,
    cost DOUBLE PRECISION,
    thinking_cost DOUBLE PRECISION,
    count TEXT,
    thinking_ended TEXT,
    traceparent TEXT,
    text TEXT,
    -- The time is first, so that the index grows at its end and serves a range of dates.
    PRIMARY KEY (time, id)
);

CREATE TABLE daily_usage (
    day TEXT NOT NULL,
    model TEXT NOT NULL,
    key TEXT NOT NULL,
    requests BIGINT NOT NULL,
    errors BIGINT NOT NULL,
    prompt_tokens BIGINT NOT NULL,
    reasoning_tokens BIGINT NOT NULL,
    answer_tokens BIGINT NOT NULL,
    cost DOUBLE PRECISION,
    thinking_cost DOUBLE PRECISION,
    PRIMARY KEY (day, model, key)
) /* sqlite: WITHOUT ROWID */;

CREATE TABLE daily_endings (
    day TEXT NOT NULL,
    model TEXT NOT NULL,
    key TEXT NOT NULL,
    ended TEXT NOT NULL,
    requests BIGINT NOT NULL,
    PRIMARY KEY (day, model, key, ended)
) /* sqlite: WITHOUT ROWID */;

CREATE TABLE daily_lengths (
    day TEXT NOT NULL,
    model TEXT NOT NULL,
    key TEXT NOT NULL,
    up_to BIGINT NOT NULL,
    requests BIGINT NOT NULL,
    PRIMARY KEY (day, model, key, up_to)
) /* sqlite: WITHOUT ROWID */;

CREATE TABLE spending (
    key TEXT NOT NULL PRIMARY KEY,
    cost DOUBLE PRECISION NOT NULL
);

CREATE TABLE secrets (
    name TEXT NOT NULL PRIMARY KEY,
    value TEXT NOT NULL
);

-- The entries of the shared caches. `shelf` is the cache's name.
CREATE TABLE shelves (
    shelf TEXT NOT NULL,
    key /* sqlite: BLOB */ /* postgresql: BYTEA */ NOT NULL,
    used DOUBLE PRECISION NOT NULL,
    value /* sqlite: BLOB */ /* postgresql: BYTEA */ NOT NULL,
    PRIMARY KEY (shelf, key)
);
