"""A ledger for the side effects of AI agents."""
