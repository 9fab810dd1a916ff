-- Of the SQS move task that the job started.
ALTER TABLE jobs ADD COLUMN task_handle TEXT;
-- The account's, as JSON. The queue had those tags, which AWS cannot say once it is deleted.
ALTER TABLE jobs ADD COLUMN tag_filter TEXT;

-- Whether a server has written the entry to its log.
ALTER TABLE audit ADD COLUMN logged INTEGER NOT NULL DEFAULT 0;
CREATE INDEX audit_to_log ON audit (id) WHERE NOT logged;
