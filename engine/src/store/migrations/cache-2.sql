-- Payloads that messages point to in S3.
CREATE TABLE payloads (key TEXT PRIMARY KEY, body TEXT NOT NULL, read_at INTEGER NOT NULL);

-- What the logs last said of a queue's messages in one place, as JSON, for the jobs that then move them.
CREATE TABLE findings (
    queue_key TEXT NOT NULL,
    place TEXT NOT NULL,
    findings TEXT NOT NULL,
    made_at INTEGER NOT NULL,
    PRIMARY KEY (queue_key, place)
);
