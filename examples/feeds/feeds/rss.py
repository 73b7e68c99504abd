"""Reads RSS files."""

from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree


@dataclass(frozen=True)
class Entry:
    title: str
    link: str


def read_feed(path: Path) -> list[Entry]:
    items = ElementTree.parse(path).iter("item")
    return [Entry(item.findtext("title", ""), item.findtext("link", "")) for item in items]
