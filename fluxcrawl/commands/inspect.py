from fluxcrawl.commands import options


def register(commands: options.Commands) -> None:
    pass
