"""Checks a policy before it is relied on: by reading it, and by trying a tool on a sandbox."""
