"""All `service.*` settings. Each is declared beside its user."""

from fluxcrawl.service.api.settings import ApiSettings
from topology.settings import Settings, group


class ServiceSettings(Settings):
    api: ApiSettings = group(ApiSettings)
