"""The pages in which people approve, and see what became of a call."""
