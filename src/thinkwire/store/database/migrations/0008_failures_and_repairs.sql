ALTER TABLE ledger ADD COLUMN failure TEXT NOT NULL DEFAULT '';

ALTER TABLE ledger ADD COLUMN message TEXT;

ALTER TABLE ledger ADD COLUMN truncated BOOLEAN NOT NULL DEFAULT FALSE;

ALTER TABLE ledger ADD COLUMN repair_costs TEXT;

-- Of earlier replies, only those that ran out of tokens while thinking are known to have done so.
UPDATE ledger SET truncated = TRUE WHERE thinking_ended = 'length' AND outcome = 'ok';

CREATE INDEX ledger_by_model ON ledger (model, time);

-- These leave out a plain reply, so they cost it nothing. A query must repeat the condition to use one.
CREATE INDEX ledger_unfinished ON ledger (outcome, time) WHERE outcome <> 'ok';

CREATE INDEX ledger_truncated ON ledger (time, id) WHERE truncated;

CREATE INDEX ledger_changed ON ledger (time, id, repaired, adapted) WHERE repaired <> '' OR adapted <> '';

CREATE INDEX ledger_with_message ON ledger (time) WHERE message IS NOT NULL;

CREATE TABLE daily_replies (
    day TEXT NOT NULL,
    model TEXT NOT NULL,
    key TEXT NOT NULL,
    replies BIGINT NOT NULL,
    repaired BIGINT NOT NULL,
    truncated BIGINT NOT NULL,
    billed_prompt_tokens BIGINT NOT NULL,
    cached_tokens BIGINT NOT NULL,
    PRIMARY KEY (day, model, key)
) /* sqlite: WITHOUT ROWID */;

INSERT INTO daily_replies
SELECT
    /* sqlite: date(CAST(time AS INTEGER), 'unixepoch') */
    /* postgresql: to_char(to_timestamp(floor(time)) AT TIME ZONE 'UTC', 'YYYY-MM-DD') */,
    model,
    key,
    SUM(CASE WHEN outcome = 'ok' THEN 1 ELSE 0 END),
    SUM(CASE WHEN outcome = 'ok' AND repaired <> '' THEN 1 ELSE 0 END),
    SUM(CASE WHEN outcome = 'ok' AND truncated THEN 1 ELSE 0 END),
    SUM(billed_prompt_tokens),
    SUM(cached_tokens)
FROM ledger
GROUP BY 1, 2, 3;

CREATE TABLE daily_repairs (
    day TEXT NOT NULL,
    model TEXT NOT NULL,
    key TEXT NOT NULL,
    dialect TEXT NOT NULL,
    repair TEXT NOT NULL,
    replies BIGINT NOT NULL,
    tokens BIGINT,
    cost DOUBLE PRECISION,
    PRIMARY KEY (day, model, key, dialect, repair)
) /* sqlite: WITHOUT ROWID */;

-- What earlier repairs cost was not recorded. The names are those that earlier releases had.
INSERT INTO daily_repairs (day, model, key, dialect, repair, replies)
SELECT
    /* sqlite: date(CAST(time AS INTEGER), 'unixepoch') */
    /* postgresql: to_char(to_timestamp(floor(time)) AT TIME ZONE 'UTC', 'YYYY-MM-DD') */,
    model,
    key,
    dialect,
    names.column1,
    COUNT(*)
FROM ledger JOIN (
    VALUES ('tool_call'), ('tool_name'), ('tool_arguments'), ('finish_reason'), ('unfinished_thinking'),
        ('answer_reserve'), ('loop'), ('trapped_answer'), ('lone_closer'), ('stripped_markers'), ('code_fence'),
        ('argument_types'), ('tool_choice'), ('schema')
) AS names ON ', ' || repaired || ',' LIKE '%, ' || names.column1 || ',%'
WHERE outcome = 'ok' AND repaired <> ''
GROUP BY 1, 2, 3, 4, 5;
