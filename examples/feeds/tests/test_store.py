import unittest
from pathlib import Path

from feeds.rss import Entry, read_feed
from feeds.store import Store

DATA = Path(__file__).parent.parent / "data"


class StoreTest(unittest.TestCase):
    def setUp(self) -> None:
        self.store = Store(":memory:")
        self.addCleanup(self.store.db.close)

    def test_an_article_in_two_feeds_is_listed_once(self) -> None:
        for name in ("blog.xml", "planet.xml"):
            for entry in read_feed(DATA / name):
                self.store.add(entry)
        titles = [title for title, _ in self.store.entries()]
        self.assertEqual(titles.count("Tying a bowline"), 1)

    def test_a_star_survives_fetching_again(self) -> None:
        entry = Entry("Splicing rope", "https://example.org/splice")
        self.store.add(entry)
        self.store.star(entry.link)
        self.store.add(entry)
        self.assertEqual(self.store.entries(), [("Splicing rope", True)])
