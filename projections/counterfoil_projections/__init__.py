"""Folds from events to read models, and the tables that hold them."""
