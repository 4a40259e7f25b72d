"""The local runtime: supervised worker processes on one machine.

Start with `supervisor`, which runs in the parent process and starts the `worker_processes`. Each
child begins in `entry_point`, runs `worker_main`, and sends tuples to the others by `transport`.
Workers on Kafka have the same supervisor.
"""
