"""For auditors. It reads the log alone, and needs no running service and no secret."""
