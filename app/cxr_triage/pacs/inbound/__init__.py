"""Images in: STOW-RS, C-STORE, and fetching from an archive."""
