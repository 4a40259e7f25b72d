"""The application. Its interface is the command line."""

__all__: list[str] = []
