"""One module a command. Each has `register(commands)`, which sets `run` on its parser."""
