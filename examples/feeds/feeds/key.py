"""Decides when two entries are the same article."""

from urllib.parse import parse_qsl, urlencode, urlsplit


def canonical(link: str) -> str:
    """The link without its fragment and tracking parameters."""
    parts = urlsplit(link)
    kept = [(name, value) for name, value in parse_qsl(parts.query) if not name.startswith("utm_")]
    return parts._replace(query=urlencode(kept), fragment="").geturl()


def entry_key(link: str) -> str:
    return link.strip()
