-- What the logs said of the message, as JSON. The archive may outlast them.
ALTER TABLE items ADD COLUMN evidence TEXT;
