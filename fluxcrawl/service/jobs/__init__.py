"""Jobs: crawls that clients submit, each with its own settings, crawl id and folder.

Start at `job` for what is stored, `job_state` for how its state is worked out, and `coordinator`
for what can be done with one. `spec`, `validation` and `permissions` check a submitted job.
`progress`, `results` and `searching` read what it has found.
"""
