"""Where the services are put together, started and stopped."""
