"""What runs in the workers: the topology of a flux file, adapted to serve many jobs at once.

Start at `wiring`, which wraps each component. Most get an instance for each job, through
`per_job_spout` and `per_job_bolt`. All jobs use one `shared_fetcher`, so that a host's delay holds
across jobs. `reuse` lets a job use another's responses.
"""
