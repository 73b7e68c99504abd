"""Keeps entries, and the reader's stars, in SQLite."""

import sqlite3

from feeds.key import entry_key
from feeds.rss import Entry

SCHEMA = "CREATE TABLE IF NOT EXISTS entry (key TEXT PRIMARY KEY, title TEXT, starred INTEGER DEFAULT 0)"


class Store:
    def __init__(self, path: str) -> None:
        self.db = sqlite3.connect(path, isolation_level=None)
        self.db.execute(SCHEMA)

    def add(self, entry: Entry) -> None:
        self.db.execute("INSERT OR IGNORE INTO entry (key, title) VALUES (?, ?)", (entry_key(entry.link), entry.title))

    def star(self, link: str) -> None:
        self.db.execute("UPDATE entry SET starred = 1 WHERE key = ?", (entry_key(link),))

    def entries(self) -> list[tuple[str, bool]]:
        rows = self.db.execute("SELECT title, starred FROM entry ORDER BY rowid")
        return [(title, bool(starred)) for title, starred in rows]
