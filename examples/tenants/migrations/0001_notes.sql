-- AUTOINCREMENT, because a webhook would skip a note that took the id of an expired one.
CREATE TABLE notes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    text TEXT NOT NULL,
    written_at INTEGER NOT NULL DEFAULT (unixepoch())
);
CREATE INDEX notes_by_age ON notes (written_at);

-- The last note that each webhook has accepted.
CREATE TABLE forwarded (
    webhook TEXT PRIMARY KEY,
    note INTEGER NOT NULL
);
