"""Collects all `service.*` settings. Each group is declared beside the code that uses it."""

from fluxcrawl.service.api.settings import ApiSettings
from fluxcrawl.service.crawl_requests.settings import RequestSettings
from fluxcrawl.service.jobs.quota import QuotaSettings
from fluxcrawl.service.state.encryption import EncryptionSettings
from fluxcrawl.service.worker.reuse import ReuseSettings
from topology.settings import Settings, group


class ServiceSettings(Settings):
    api: ApiSettings = group(ApiSettings)
    encryption: EncryptionSettings = group(EncryptionSettings)
    quota: QuotaSettings = group(QuotaSettings)
    reuse: ReuseSettings = group(ReuseSettings)
    requests: RequestSettings = group(RequestSettings)
