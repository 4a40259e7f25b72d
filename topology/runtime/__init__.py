"""Runs one process's share of a topology, in the same way on one machine and on Kafka.

Start with `worker`, which each runtime extends. It builds a `spout_task` or one of the `bolt_tasks`
for each task, connects them through `routing`, and lets the bolts take turns in the `run_queue`. A
bolt's own code is called by one of the `bolt_runners`.
"""
