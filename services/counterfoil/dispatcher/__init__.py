"""Does in the world what the ledger has decided, and reports what came of it. It decides nothing."""
