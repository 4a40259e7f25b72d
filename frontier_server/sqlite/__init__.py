"""A frontier in one SQLite file.

Start with `store.py`, which opens a transaction for each operation and calls the SQL in the other
modules. `schema.py` has the tables, and `leases.py` decides which URLs are served next.
"""
