"""What the frontier's and the stores' SQLite files have in common.

Start with `sqlite_file`, which opens one. `write_ahead_log` checkpoints it safely, and
`stored_clock` corrects the times in it after the system's clock has been changed.
"""
