-- Times are milliseconds since the epoch. A queue_key is an endpoint and a queue's ARN.

CREATE TABLE jobs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    kind TEXT NOT NULL,
    account TEXT NOT NULL,
    queue TEXT NOT NULL,
    queue_key TEXT NOT NULL,
    -- Equal for two requests to do the same thing.
    fingerprint TEXT NOT NULL,
    request TEXT NOT NULL,
    preview TEXT NOT NULL,
    state TEXT NOT NULL,
    author TEXT NOT NULL,
    cancelling INTEGER NOT NULL DEFAULT 0,
    complete INTEGER NOT NULL DEFAULT 1,
    -- Trails the items while the job runs.
    counts TEXT,
    status TEXT,
    error TEXT,
    created_at INTEGER NOT NULL,
    started_at INTEGER,
    ended_at INTEGER,
    follow_until INTEGER,
    followed INTEGER NOT NULL DEFAULT 0,
    -- Goes up whenever one of the job's items changes.
    revision INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX jobs_by_queue ON jobs (queue_key);

-- No index is on a message id: ids are random, so each commit would rewrite most of such an index.
CREATE TABLE items (
    job INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    message_id TEXT NOT NULL,
    state TEXT NOT NULL,
    copy INTEGER,
    -- 'archive' or 'custody' while this item is what keeps the copy there.
    place TEXT,
    -- The item whose archived or held message this one acts on.
    origin_job INTEGER,
    origin_seq INTEGER,
    target TEXT,
    -- The source queue of a message that goes back into its DLQ, where SQS no longer states it.
    source TEXT,
    deduplication_id TEXT,
    new_id TEXT,
    maybe_duplicated INTEGER NOT NULL DEFAULT 0,
    detail TEXT,
    -- Why it had failed, to show beside the new error if it comes back.
    cause TEXT,
    fate TEXT,
    at INTEGER,
    PRIMARY KEY (job, seq)
) WITHOUT ROWID;

-- meta is the message as JSON, without its body.
CREATE TABLE copies (id INTEGER PRIMARY KEY AUTOINCREMENT, meta TEXT NOT NULL, body TEXT NOT NULL);

CREATE TABLE audit (
    id INTEGER PRIMARY KEY,
    at INTEGER NOT NULL,
    actor TEXT NOT NULL,
    action TEXT NOT NULL,
    account TEXT NOT NULL,
    queue TEXT NOT NULL,
    job INTEGER,
    result TEXT NOT NULL
);

CREATE TABLE causes (
    queue_key TEXT NOT NULL,
    id TEXT NOT NULL,
    error_type TEXT NOT NULL,
    first_met_at INTEGER NOT NULL,
    note TEXT,
    PRIMARY KEY (queue_key, id)
) WITHOUT ROWID;

CREATE TABLE hushes (
    account TEXT NOT NULL,
    resource TEXT NOT NULL,
    -- 'dlq', 'check:RULE' or 'alert:RULE'.
    topic TEXT NOT NULL,
    hush TEXT NOT NULL,
    PRIMARY KEY (account, resource, topic)
) WITHOUT ROWID;

CREATE TABLE alerts (
    id INTEGER PRIMARY KEY,
    alert TEXT NOT NULL,
    ended_at INTEGER,
    -- Whether its start was sent out, so that its end is too.
    announced INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE notices (
    id INTEGER PRIMARY KEY,
    -- A hash: a webhook's URL is a secret.
    webhook TEXT NOT NULL,
    body TEXT NOT NULL,
    tries INTEGER NOT NULL DEFAULT 0,
    due_at INTEGER NOT NULL,
    error TEXT
);

CREATE TABLE tokens (
    name TEXT PRIMARY KEY,
    hash TEXT NOT NULL UNIQUE,
    role TEXT,
    created_at INTEGER NOT NULL,
    expires_at INTEGER NOT NULL
);

CREATE TABLE sessions (hash TEXT PRIMARY KEY, name TEXT NOT NULL, identity TEXT NOT NULL, expires_at INTEGER NOT NULL);

CREATE TABLE idempotency_keys (
    actor TEXT NOT NULL,
    key TEXT NOT NULL,
    request_hash TEXT NOT NULL,
    job INTEGER NOT NULL,
    PRIMARY KEY (actor, key)
) WITHOUT ROWID;
