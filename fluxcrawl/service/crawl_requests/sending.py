"""What the three channels share: how an attempt fails, and whom TLS trusts."""

import functools
import ssl

ATTEMPT_S = 20


class SendError(Exception):
    """An attempt to notify has failed.

    The message is shown to the client. `detail`, which is about our own servers, is only logged.
    """

    def __init__(self, message: str, detail: str = "", *, lasting: bool = False) -> None:
        super().__init__(message)
        self.detail = detail
        self.lasting = lasting
        """A retry would end the same way."""


@functools.cache
def tls_context(ca_file: str) -> ssl.SSLContext:
    """A context that always verifies certificates, however lenient the crawler is told to be.

    The first call is slow.
    """
    context = ssl.create_default_context()
    if ca_file:
        context.load_verify_locations(ca_file)
    return context
