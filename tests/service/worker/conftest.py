import itertools

import pytest

_hosts = (f"127.0.{9 + n // 250}.{1 + n % 250}" for n in itertools.count())


@pytest.fixture
def site(web):
    """Makes sites on hosts that are new to the service, which remembers their pace."""
    return lambda pages=(): web.site(pages, host=next(_hosts))
