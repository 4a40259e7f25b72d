"""WARC archives.

`records.py` formats records, `files.py` writes and recovers files, and `reading.py` reads them.
`policies.py` has the naming and rotation classes that StormCrawler's flux files use.
"""
