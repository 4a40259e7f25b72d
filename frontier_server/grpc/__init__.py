"""The frontier server, which speaks the URLFrontier protocol.

`server.py` sets it up, `put_streams.py` answers the calls that store URLs, and `service.py` answers
all others.
"""
