"""All `service.*` settings. Each is declared beside its user."""

from fluxcrawl.service.api.settings import ApiSettings
from fluxcrawl.service.pipeline.reuse import ReuseSettings
from fluxcrawl.service.requests.settings import RequestSettings
from topology.settings import Settings, group


class ServiceSettings(Settings):
    api: ApiSettings = group(ApiSettings)
    reuse: ReuseSettings = group(ReuseSettings)
    requests: RequestSettings = group(RequestSettings)
