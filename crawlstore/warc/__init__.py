"""WARC archives.

`records.py` formats records, `files.py` writes and recovers files, and `reading.py` reads them.
`members.py` walks their gzip members. `deduplication.py` writes revisit records, and `originals.py`
finds their bodies. `large_files.py` streams what does not fit in memory.
`policies.py` has the naming and rotation classes that StormCrawler's flux files use.
"""
