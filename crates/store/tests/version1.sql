-- A database as version 1 wrote it. Never edit this: every later Lanyard must still read it.
PRAGMA user_version = 1;
CREATE TABLE sessions (
    id TEXT PRIMARY KEY,
    parent TEXT,
    updated INTEGER NOT NULL,
    words TEXT NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX sessions_by_parent ON sessions (parent, updated);

CREATE TABLE messages (
    position INTEGER PRIMARY KEY,
    session TEXT NOT NULL,
    id TEXT NOT NULL,
    compaction INTEGER NOT NULL,
    copied INTEGER NOT NULL,
    spend TEXT,
    words TEXT NOT NULL,
    body TEXT NOT NULL,
    UNIQUE (session, id)
);
CREATE INDEX messages_in_order ON messages (session);
CREATE INDEX compactions ON messages (session) WHERE compaction;

CREATE TABLE decisions (position INTEGER PRIMARY KEY, session TEXT NOT NULL, body TEXT NOT NULL);
CREATE TABLE grants (position INTEGER PRIMARY KEY, id TEXT NOT NULL, session TEXT, body TEXT NOT NULL);

INSERT INTO sessions VALUES ('ses_one', NULL, 1798875000000, 'fix the feed',
'{"id":"ses_one","parent":null,"title":"Fix the feed","directory":"/home/user/feeds","agent":"build","model":{"provider":"local","model":"small"},"created":1798874000000,"updated":1798875000000,"archived":null,"usage":{"input":10,"output":2,"reasoning":1,"cache_read":30,"cache_write":4},"cost":0.5,"todos":[{"content":"Test it","status":"in_progress","priority":"high"}],"rung":"edits","limit":[],"undone_from":null}');
INSERT INTO messages VALUES (1, 'ses_one', 'msg_1', 0, 0, NULL, 'remove duplicates',
'{"id":"msg_1","session":"ses_one","role":"user","agent":"build","model":{"provider":"local","model":"small"},"created":1798874000000,"completed":1798874000000,"parts":[{"type":"text","text":"Remove duplicates"},{"type":"note","text":"A note"},{"type":"file","name":"a.png","mime":"image/png","base64":"AA=="}],"usage":{"input":0,"output":0,"reasoning":0,"cache_read":0,"cache_write":0},"cost":0.0}');
INSERT INTO messages VALUES (2, 'ses_one', 'msg_2', 0, 0,
'{"time":1798874001000,"agent":"build","model":{"provider":"local","model":"small"},"usage":{"input":10,"output":2,"reasoning":1,"cache_read":30,"cache_write":4},"cost":0.5}', 'feed.py',
'{"id":"msg_2","session":"ses_one","role":"assistant","agent":"build","model":{"provider":"local","model":"small"},"created":1798874001000,"completed":1798874002000,"parts":[{"type":"reasoning","text":"Use a set","replay":{"signature":"s"}},{"type":"tool","id":"call_1","name":"edit","input":{"filePath":"feed.py"},"status":"completed","title":"feed.py","output":"Edited.","detail":{"diffs":[{"path":"feed.py","change":"modified","patch":"@@ -1 +1 @@\n-[]\n+set()\n","additions":1,"deletions":1}]},"decision":{"ruling":"approved","findings":[{"action":"edit","resource":"feed.py","effect":"ask","rule":null,"reason":"Edits ask.","span":null,"grant":"feed.py","needs_person":false}]},"started":1798874001500,"ended":1798874002000}],"usage":{"input":10,"output":2,"reasoning":1,"cache_read":30,"cache_write":4},"cost":0.5,"finish":"tool_calls","prefix":"p1"}');
INSERT INTO messages VALUES (3, 'ses_one', 'msg_3', 1, 0, NULL, '',
'{"id":"msg_3","session":"ses_one","role":"user","agent":"build","model":{"provider":"local","model":"small"},"created":1798875000000,"completed":1798875000000,"parts":[{"type":"compaction","summary":"Duplicates are gone.","auto":true,"keep_from":"msg_2"}],"usage":{"input":0,"output":0,"reasoning":0,"cache_read":0,"cache_write":0},"cost":0.0}');
INSERT INTO decisions VALUES (1, 'ses_one',
'{"time":1798874001500,"session":"ses_one","agent":"build","tool":"edit","title":"feed.py","decision":{"ruling":"approved","findings":[]}}');
INSERT INTO grants VALUES (1, 'grant_1', NULL,
'{"id":"grant_1","agent":"build","action":"bash","pattern":"pytest *","session":null,"created":1798874001500}');
