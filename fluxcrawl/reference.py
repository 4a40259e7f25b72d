"""Prints `docs/settings.md`, with the settings of the components and of both servers."""

from flux.settings_reference import render
from fluxcrawl.service.settings import ServiceSettings
from frontier_server.settings import ServerSettings


def settings_page() -> str:
    return render(ServiceSettings, ServerSettings)


if __name__ == "__main__":
    print(settings_page(), end="")
