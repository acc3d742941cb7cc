"""A module for each family of ops, each with a list `ROWS`."""
