CREATE TABLE alembic_version (
    version_num VARCHAR(32) NOT NULL, 
    CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);

-- Running upgrade  -> 0001

CREATE TABLE keys (
    name TEXT NOT NULL, 
    digest TEXT NOT NULL, 
    created DOUBLE NOT NULL, 
    revoked DOUBLE, 
    rules TEXT NOT NULL, 
    PRIMARY KEY (name), 
    UNIQUE (digest)
);

CREATE TABLE ledger (
    time DOUBLE NOT NULL, 
    id TEXT NOT NULL, 
    api TEXT NOT NULL, 
    "key" TEXT NOT NULL, 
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
    first_token DOUBLE, 
    first_answer DOUBLE, 
    duration DOUBLE, 
    cost DOUBLE, 
    thinking_cost DOUBLE, 
    count TEXT, 
    thinking_ended TEXT, 
    traceparent TEXT, 
    text TEXT, 
    PRIMARY KEY (time, id)
);

CREATE TABLE daily_usage (
    day TEXT NOT NULL, 
    model TEXT NOT NULL, 
    "key" TEXT NOT NULL, 
    requests BIGINT NOT NULL, 
    errors BIGINT NOT NULL, 
    prompt_tokens BIGINT NOT NULL, 
    reasoning_tokens BIGINT NOT NULL, 
    answer_tokens BIGINT NOT NULL, 
    cost DOUBLE, 
    thinking_cost DOUBLE, 
    PRIMARY KEY (day, model, "key")
)
 WITHOUT ROWID;

CREATE TABLE daily_endings (
    day TEXT NOT NULL, 
    model TEXT NOT NULL, 
    "key" TEXT NOT NULL, 
    ended TEXT NOT NULL, 
    requests BIGINT NOT NULL, 
    PRIMARY KEY (day, model, "key", ended)
)
 WITHOUT ROWID;

CREATE TABLE daily_lengths (
    day TEXT NOT NULL, 
    model TEXT NOT NULL, 
    "key" TEXT NOT NULL, 
    up_to BIGINT NOT NULL, 
    requests BIGINT NOT NULL, 
    PRIMARY KEY (day, model, "key", up_to)
)
 WITHOUT ROWID;

CREATE TABLE spending (
    "key" TEXT NOT NULL, 
    cost DOUBLE NOT NULL, 
    PRIMARY KEY ("key")
);

CREATE TABLE secrets (
    name TEXT NOT NULL, 
    value TEXT NOT NULL, 
    PRIMARY KEY (name)
);

CREATE TABLE shelves (
    shelf TEXT NOT NULL, 
    "key" BLOB NOT NULL, 
    used DOUBLE NOT NULL, 
    value BLOB NOT NULL, 
    PRIMARY KEY (shelf, "key")
);

INSERT INTO alembic_version (version_num) VALUES ('0001') RETURNING version_num;

