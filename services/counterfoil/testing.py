"""A pytest fixture that gives a throwaway ledger."""
