"""What the operator allows each key: private hosts, recipients of notifications, and storage."""

from collections.abc import Mapping
from typing import Any

from crawlkit.protocols.http.addresses import ALLOW, AddressSettings
from fluxcrawl.service.state.api_keys import ApiKey
from fluxcrawl.service.state.store import StateEntry, StateStore


class Allowance(StateEntry, frozen=True, kw_only=True):
    """What a client may do beyond the service's settings. Its id is the client's.

    It is stored apart from the client's key, so that writing it can never undo a revocation.
    """

    kind = "allowance"
    hosts: tuple[str, ...] = ()
    """Exceptions to the address filter, as in `http.filter.ipaddress.allow`."""
    recipients: tuple[str, ...] = ()
    quota_bytes: int | None = None
    """None stands for the service's default."""


def allowance_of(store: StateStore, client_id: str) -> Allowance:
    """Jobs outlive a revoked key. They lose its hosts and recipients, and keep its quota."""
    stored = store.get(Allowance, client_id) or Allowance(id=client_id)
    return stored if store.get(ApiKey, client_id) else stored.replace(hosts=(), recipients=())


def with_hosts(config: Mapping[str, Any], hosts: tuple[str, ...]) -> dict[str, Any]:
    """The settings, with these hosts and ranges let through the address filter too."""
    if not hosts:
        return dict(config)
    others = {key: value for key, value in config.items() if key.lower() != ALLOW}
    return others | {ALLOW: [*AddressSettings.read(config).allow, *hosts]}
