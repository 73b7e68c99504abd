"""Collects the entries of RSS feeds into one list without duplicates."""
