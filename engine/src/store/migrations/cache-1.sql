CREATE TABLE scans (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    queue_key TEXT NOT NULL,
    started_at INTEGER NOT NULL,
    -- Null until the scan ends.
    coverage TEXT
);

-- A copy's id is its scan's id times 2^32, plus its position. So a scan is one range, and needs no index.
CREATE TABLE copies (id INTEGER PRIMARY KEY, meta TEXT NOT NULL, body TEXT NOT NULL);

-- Spans of a log group that have been read in full.
CREATE TABLE log_spans (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    group_key TEXT NOT NULL,
    from_at INTEGER NOT NULL,
    to_at INTEGER NOT NULL,
    read_at INTEGER NOT NULL
);

CREATE TABLE log_events (id INTEGER PRIMARY KEY, span INTEGER NOT NULL, at INTEGER NOT NULL, stream TEXT NOT NULL, message TEXT NOT NULL);
CREATE INDEX log_events_by_span ON log_events (span, at);

CREATE TABLE samples (
    queue_key TEXT NOT NULL,
    minute INTEGER NOT NULL,
    visible INTEGER NOT NULL,
    in_flight INTEGER NOT NULL,
    delayed INTEGER NOT NULL,
    PRIMARY KEY (queue_key, minute)
) WITHOUT ROWID;
