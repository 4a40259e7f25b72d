"""The two ways in which a command, or a call of the Python API, can fail."""


class CrawlError(Exception):
    """Either of them."""


class UsageError(CrawlError):
    """Exit code 2: an argument, a setting or a file that they name is wrong."""


class CommandError(CrawlError):
    """Exit code 1: the job could not be done."""
