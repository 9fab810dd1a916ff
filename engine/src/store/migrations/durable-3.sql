-- What the logs said of the message, as JSON. The archive may outlast them.
ALTER TABLE items ADD COLUMN evidence TEXT;

-- What following a redrive could and could not see, as JSON.
ALTER TABLE jobs ADD COLUMN findings TEXT;
-- When a backup that held this job was first opened. What happened to its messages after the backup is not known.
ALTER TABLE jobs ADD COLUMN restored_at INTEGER;

-- `set` now keeps a string a string. A job that is resumed must edit as its preview showed.
UPDATE jobs SET request = replace(request, '{"set":{"path":', '{"set_json":{"path":');
