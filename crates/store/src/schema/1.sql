CREATE TABLE sessions (
    id TEXT PRIMARY KEY,
    parent TEXT,
    updated INTEGER NOT NULL,
    words TEXT NOT NULL, -- the title in lower case, for searching
    body TEXT NOT NULL
);
CREATE INDEX sessions_by_parent ON sessions (parent, updated);

-- The body comes last, so that a scan of the other columns does not read it.
CREATE TABLE messages (
    position INTEGER PRIMARY KEY,
    session TEXT NOT NULL,
    id TEXT NOT NULL,
    compaction INTEGER NOT NULL,
    copied INTEGER NOT NULL, -- came by a fork or an import
    spend TEXT,
    words TEXT NOT NULL, -- the prose and the titles of calls in lower case, for searching
    body TEXT NOT NULL,
    UNIQUE (session, id)
);
CREATE INDEX messages_in_order ON messages (session);
CREATE INDEX compactions ON messages (session) WHERE compaction;

CREATE TABLE decisions (position INTEGER PRIMARY KEY, session TEXT NOT NULL, body TEXT NOT NULL);
CREATE TABLE grants (position INTEGER PRIMARY KEY, id TEXT NOT NULL, session TEXT, body TEXT NOT NULL);
