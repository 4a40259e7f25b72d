"""Deletes old WARC files and visits, if the settings ask for that.

`archives.py` and `visits.py` choose what goes. `record.py` keeps what is gone, so that no reader
takes it for damage.
"""
