"""A frontier in Redis, which several servers can share.

`store.py` turns each operation into one run of a Lua script, whose parts are the `.lua` files here.
`script.py` holds the connection.
"""
