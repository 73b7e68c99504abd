//! What a user's config says about providers, whichever shape it was written in.
