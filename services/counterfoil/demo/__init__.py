"""A small shop, a ledger in front of it, and the stories that `counterfoil demo` and the scenario tests tell."""
