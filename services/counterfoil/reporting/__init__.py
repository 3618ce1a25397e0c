"""Evidence and reports in words, for a terminal and for a page."""
