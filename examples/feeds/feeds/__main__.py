"""Adds the feeds named on the command line, then lists every entry."""

import sys
from pathlib import Path

from feeds.rss import read_feed
from feeds.store import Store

store = Store("data/feeds.db")
for name in sys.argv[1:]:
    for entry in read_feed(Path(name)):
        store.add(entry)
for title, starred in store.entries():
    print("*" if starred else " ", title)
