"""Seed URLs as users write them. `lines` parses one seed, and `files` reads a list or table."""
