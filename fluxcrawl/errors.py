"""The two ways in which a command can fail."""


class UsageError(Exception):
    """Exit code 2: the command line, or a file that it names, is wrong."""


class CommandError(Exception):
    """Exit code 1: the job could not be done."""
