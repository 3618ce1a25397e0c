"""The projector services. Each follows the log into its own tables, and nothing waits for one."""
