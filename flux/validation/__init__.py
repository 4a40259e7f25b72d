"""Checks a flux document before anything runs.

Start with `validator`. It reports together what `dry_run` finds in the components and the graph,
and what `unknown_keys` finds in the settings. `statuses` follows each page to the status updater,
`idle_settings` adds warnings, and `description` is the output of `fluxcrawl check`.
"""
