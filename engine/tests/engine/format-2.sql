-- A store of format 2, as its release wrote it: an archive, custody, a note, a token and a job that was killed.
BEGIN TRANSACTION;
CREATE TABLE alerts (
    id INTEGER PRIMARY KEY,
    alert TEXT NOT NULL,
    ended_at INTEGER,
    -- Whether its start was sent out, so that its end is too.
    announced INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE audit (
    id INTEGER PRIMARY KEY,
    at INTEGER NOT NULL,
    actor TEXT NOT NULL,
    action TEXT NOT NULL,
    account TEXT NOT NULL,
    queue TEXT NOT NULL,
    job INTEGER,
    result TEXT NOT NULL
, logged INTEGER NOT NULL DEFAULT 0);
INSERT INTO "audit" VALUES(1,1799090596254,'operator','scan','default','orders-dlq',NULL,'started',0);
INSERT INTO "audit" VALUES(2,1799090598272,'operator','scan','default','orders-dlq',NULL,'12 of about 12',0);
INSERT INTO "audit" VALUES(3,1799090598366,'operator','note','default','orders-dlq',NULL,'on cause a33c8f23',0);
INSERT INTO "audit" VALUES(4,1799090598410,'operator','delete','default','orders-dlq',1,'started. Delete 2 messages from orders-dlq',0);
INSERT INTO "audit" VALUES(5,1799090599427,'operator','delete','default','orders-dlq',1,'finished: 2 done, 0 failed, 0 not found.',0);
INSERT INTO "audit" VALUES(6,1799090599501,'operator','take','default','orders-dlq',2,'started. Take custody of 3 messages from orders-dlq',0);
INSERT INTO "audit" VALUES(7,1799090600514,'operator','take','default','orders-dlq',2,'finished: 3 done, 0 failed, 0 not found.',0);
INSERT INTO "audit" VALUES(8,1799090600580,'operator','token','*','*',NULL,'created deploy',0);
INSERT INTO "audit" VALUES(9,1799090600617,'operator','redrive','default','orders-dlq',3,'started. Redrive about 7 messages to orders',0);
CREATE TABLE causes (
    queue_key TEXT NOT NULL,
    id TEXT NOT NULL,
    error_type TEXT NOT NULL,
    first_met_at INTEGER NOT NULL,
    note TEXT,
    PRIMARY KEY (queue_key, id)
) WITHOUT ROWID;
INSERT INTO "causes" VALUES('http://127.0.0.1:9 arn:aws:sqs:eu-west-1:000000000000:orders-dlq','a33c8f23','',1799090598364,'{"text":"ask payments","owner":"payments","author":"operator"}');
CREATE TABLE copies (id INTEGER PRIMARY KEY AUTOINCREMENT, meta TEXT NOT NULL, body TEXT NOT NULL);
INSERT INTO "copies" VALUES(1,'{"id":"c9a63722-7d61-4a02-b0e1-6f4d76de63c7","sent":1799090596218,"first_received":1799090596218,"receives":7,"source":"arn:aws:sqs:eu-west-1:000000000000:orders"}','{"n":0,"order":"ORD-0000000","customer":{"id":3334,"tenant":"initech"},"amount":85470,"note":""}');
INSERT INTO "copies" VALUES(2,'{"id":"c8319e7b-1299-472a-b1f8-06cdb208059a","sent":1799090596218,"first_received":1799090596218,"receives":7,"source":"arn:aws:sqs:eu-west-1:000000000000:orders"}','{"n":1,"order":"ORD-0000001","customer":{"id":4426,"tenant":"umbrella"},"amount":34470,"note":""}');
INSERT INTO "copies" VALUES(3,'{"id":"cd4864c6-9563-471a-a1b5-f78c2b253edd","sent":1799090596218,"first_received":1799090596218,"receives":8,"source":"arn:aws:sqs:eu-west-1:000000000000:orders"}','{"n":2,"order":"ORD-0000002","customer":{"id":3517,"tenant":"acme"},"amount":34639,"note":""}');
INSERT INTO "copies" VALUES(4,'{"id":"44d1a5d8-c321-41ab-a796-3f599dd1058f","sent":1799090596218,"first_received":1799090596218,"receives":8,"source":"arn:aws:sqs:eu-west-1:000000000000:orders"}','{"n":3,"order":"ORD-0000003","customer":{"id":4367,"tenant":"globex"},"amount":78411,"note":""}');
INSERT INTO "copies" VALUES(5,'{"id":"f6594cd3-8665-4f80-bdb8-7279821162ef","sent":1799090596218,"first_received":1799090596218,"receives":8,"source":"arn:aws:sqs:eu-west-1:000000000000:orders"}','{"n":4,"order":"ORD-0000004","customer":{"id":2816,"tenant":"initech"},"amount":19864,"note":""}');
INSERT INTO "copies" VALUES(6,'{"id":"bd9fc55f-dc94-4cae-b7f0-0b313340f917","sent":1799090596218,"first_received":1799090596218,"receives":9,"source":"arn:aws:sqs:eu-west-1:000000000000:orders"}','{"n":5,"order":"ORD-0000005","customer":{"id":4778,"tenant":"globex"},"amount":47749,"note":""}');
INSERT INTO "copies" VALUES(7,'{"id":"121079a3-b67c-4008-9c9f-78c49849d785","sent":1799090596218,"first_received":1799090596218,"receives":9,"source":"arn:aws:sqs:eu-west-1:000000000000:orders"}','{"n":6,"order":"ORD-0000006","customer":{"id":943,"tenant":"globex"},"amount":56454,"note":""}');
INSERT INTO "copies" VALUES(8,'{"id":"9367d991-1888-4a1f-8af8-196cdacb3c77","sent":1799090596218,"first_received":1799090596218,"receives":9,"source":"arn:aws:sqs:eu-west-1:000000000000:orders"}','{"n":7,"order":"ORD-0000007","customer":{"id":1923,"tenant":"globex"},"amount":11796,"note":""}');
CREATE TABLE hushes (
    account TEXT NOT NULL,
    resource TEXT NOT NULL,
    -- 'dlq', 'check:RULE' or 'alert:RULE'.
    topic TEXT NOT NULL,
    hush TEXT NOT NULL,
    PRIMARY KEY (account, resource, topic)
) WITHOUT ROWID;
CREATE TABLE idempotency_keys (
    actor TEXT NOT NULL,
    key TEXT NOT NULL,
    request_hash TEXT NOT NULL,
    job INTEGER NOT NULL,
    PRIMARY KEY (actor, key)
) WITHOUT ROWID;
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
INSERT INTO "items" VALUES(1,0,'c9a63722-7d61-4a02-b0e1-6f4d76de63c7','done',1,'archive',NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,1799090598419);
INSERT INTO "items" VALUES(1,1,'c8319e7b-1299-472a-b1f8-06cdb208059a','done',2,'archive',NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,1799090598419);
INSERT INTO "items" VALUES(2,0,'cd4864c6-9563-471a-a1b5-f78c2b253edd','done',3,'custody',NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,1799090599511);
INSERT INTO "items" VALUES(2,1,'44d1a5d8-c321-41ab-a796-3f599dd1058f','done',4,'custody',NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,1799090599511);
INSERT INTO "items" VALUES(2,2,'f6594cd3-8665-4f80-bdb8-7279821162ef','done',5,'custody',NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,1799090599511);
INSERT INTO "items" VALUES(3,0,'bd9fc55f-dc94-4cae-b7f0-0b313340f917','done',6,'archive',NULL,NULL,'arn:aws:sqs:eu-west-1:000000000000:orders',NULL,NULL,'db01488c-6bf6-4cde-85f8-07e5faaf9155',0,NULL,NULL,NULL,1799090600626);
INSERT INTO "items" VALUES(3,1,'121079a3-b67c-4008-9c9f-78c49849d785','done',7,'archive',NULL,NULL,'arn:aws:sqs:eu-west-1:000000000000:orders',NULL,NULL,'54422f2e-3385-4dfb-bd23-9c27bee4a289',0,NULL,NULL,NULL,1799090601623);
INSERT INTO "items" VALUES(3,2,'9367d991-1888-4a1f-8af8-196cdacb3c77','done',8,'archive',NULL,NULL,'arn:aws:sqs:eu-west-1:000000000000:orders',NULL,NULL,'574dba7f-13d3-4168-884e-18f81e4e1746',0,NULL,NULL,NULL,1799090602624);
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
, task_handle TEXT, tag_filter TEXT);
INSERT INTO "jobs" VALUES(1,'delete','default','orders-dlq','http://127.0.0.1:9 arn:aws:sqs:eu-west-1:000000000000:orders-dlq','e51c15ed76c4eeede83469eedfb7fb86','{"kind":"delete","account":"default","queue":"orders-dlq","from":"queue","selection":{"ids":["c9a63722-7d61-4a02-b0e1-6f4d76de63c7","c8319e7b-1299-472a-b1f8-06cdb208059a"]},"to":null,"group":null,"delay":null,"edits":[],"rate":"max","try_first":null,"auto_continue":false,"max_backlog":null,"ignore_returns":false,"live":true,"one_pass":true,"function":null,"trigger":null,"reason":null}','{"count":2,"drains":false,"partial":false,"routes":[],"unrouted":0,"unsent":0,"trusts_named_targets":true,"sample":0,"warnings":[],"notes":["Deleted messages stay in the archive for 14 days, and can be restored."]}','finished','operator',0,1,'{"done":2,"failed":0,"not_found":0,"maybe_duplicated":0,"remaining":0,"processed":0,"came_back":0}',NULL,NULL,1799090598407,1799090598409,1799090599426,NULL,0,5,NULL,'{}');
INSERT INTO "jobs" VALUES(2,'take','default','orders-dlq','http://127.0.0.1:9 arn:aws:sqs:eu-west-1:000000000000:orders-dlq','85cdd10cad0433b20711498aa827a0b0','{"kind":"take","account":"default","queue":"orders-dlq","from":"queue","selection":{"ids":["cd4864c6-9563-471a-a1b5-f78c2b253edd","44d1a5d8-c321-41ab-a796-3f599dd1058f","f6594cd3-8665-4f80-bdb8-7279821162ef"]},"to":null,"group":null,"delay":null,"edits":[],"rate":"max","try_first":null,"auto_continue":false,"max_backlog":null,"ignore_returns":false,"live":true,"one_pass":true,"function":null,"trigger":null,"reason":null}','{"count":3,"drains":false,"partial":false,"routes":[],"unrouted":0,"unsent":0,"trusts_named_targets":true,"sample":0,"warnings":[],"notes":["This empties the DLQ of them, which silences CloudWatch alarms on it. In custody they never expire, and can be searched, redriven in order or put back."]}','finished','operator',0,1,'{"done":3,"failed":0,"not_found":0,"maybe_duplicated":0,"remaining":0,"processed":0,"came_back":0}',NULL,NULL,1799090599499,1799090599500,1799090600513,NULL,0,4,NULL,'{}');
INSERT INTO "jobs" VALUES(3,'redrive','default','orders-dlq','http://127.0.0.1:9 arn:aws:sqs:eu-west-1:000000000000:orders-dlq','421ad50db187ad73d25d06269a8f71a7','{"kind":"redrive","account":"default","queue":"orders-dlq","from":"queue","selection":"all","to":null,"group":null,"delay":null,"edits":[],"rate":"1","try_first":null,"auto_continue":false,"max_backlog":null,"ignore_returns":false,"live":true,"one_pass":true,"function":null,"trigger":null,"reason":null}','{"count":7,"drains":true,"partial":false,"routes":[{"target":"arn:aws:sqs:eu-west-1:000000000000:orders","count":0,"how":"each message goes to its own source"}],"unrouted":0,"unsent":0,"trusts_named_targets":true,"sample":0,"warnings":[],"notes":["Redriven messages get new ids. The originals stay in the archive for 14 days.","This leaves out the 3 messages in custody."]}','running','operator',0,0,'{"done":3,"failed":0,"not_found":0,"maybe_duplicated":0,"remaining":4,"processed":0,"came_back":0}',NULL,NULL,1799090600615,1799090600617,NULL,NULL,0,13,NULL,'{}');
CREATE TABLE notices (
    id INTEGER PRIMARY KEY,
    -- A hash: a webhook's URL is a secret.
    webhook TEXT NOT NULL,
    body TEXT NOT NULL,
    tries INTEGER NOT NULL DEFAULT 0,
    due_at INTEGER NOT NULL,
    error TEXT
);
CREATE TABLE sessions (hash TEXT PRIMARY KEY, name TEXT NOT NULL, identity TEXT NOT NULL, expires_at INTEGER NOT NULL);
CREATE TABLE tokens (
    name TEXT PRIMARY KEY,
    hash TEXT NOT NULL UNIQUE,
    role TEXT,
    created_at INTEGER NOT NULL,
    expires_at INTEGER NOT NULL
);
INSERT INTO "tokens" VALUES('deploy','qzxPsl7AXhT4wBqvar7ApAnC8q6dow6k8IzCFvpu5uI','reader',1799090600577,1806866600577);
CREATE INDEX jobs_by_queue ON jobs (queue_key);
CREATE INDEX audit_to_log ON audit (id) WHERE NOT logged;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('jobs',3);
INSERT INTO "sqlite_sequence" VALUES('copies',8);
COMMIT;
PRAGMA user_version = 2;
