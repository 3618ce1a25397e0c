"""The HTTP way in. It checks tokens, takes commands to their partitions, and reads the projectors' tables."""
