"""One module for each command. Its `register` adds the options, and its `run` does the work."""
