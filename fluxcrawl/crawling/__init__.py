"""Runs a crawl in its folder, and does the work before and after a run.

Start with `deployment.py`. Before a run it repairs the folder (`restoring.py`) and applies changed
settings to what is stored (`reconfiguring.py`). During it, `seeding.py` feeds in the seeds and
`progress.py` reports.
"""
