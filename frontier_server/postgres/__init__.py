"""A frontier in PostgreSQL, which several servers can share.

`store.py` turns each operation into one call of a function in the database, so no lock is held
while a server thinks, hangs or dies. `tables.sql` has the tables, and the other `.sql` files those
functions. `database.py` holds the connection, and `driver.py` is the only file that needs psycopg.
"""
