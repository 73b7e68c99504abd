//! A session as Markdown.
