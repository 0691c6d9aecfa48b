"""An evaluation as a page, as JSON and as a summary in the terminal."""
