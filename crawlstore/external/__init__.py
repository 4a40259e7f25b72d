"""Stores on other servers, one module each.

Start with `interface.py`, which says what a store must do. `connection.py` adds timeouts and
reconnection. A driver is imported only when its store is opened.
"""
