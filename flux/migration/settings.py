"""Renames, replaces and drops settings, so that the crawl does what it did."""

import re
from typing import Any

from flux import catalogue, stormcrawler
from flux.migration.components import of_kind
from flux.migration.draft import Draft
from flux.migration.java_sources import is_java_name
from flux.validation.idle_settings import WITHOUT_EFFECT, is_narrower_than_in_stormcrawler
from flux.validation.unknown_keys import among
from frontier_server.access import FrontierSettings
from topology.settings import SettingsError

DEFAULT_FRONTIER = "localhost:7071"
_FRONTIER_KEYS = ("urlfrontier.address", "urlfrontier.host", "urlfrontier.port")
_STORES = {"opensearch.": "bolts.OpenSearchBolt", "solr.": "bolts.SolrBolt"}
_UNFILLED = re.compile(r"\$\{(?!ENV-)")


def migrate_settings(draft: Draft) -> None:
    _rename(draft)
    _name_the_agent(draft)
    _replace_classes(draft)
    _drop_unread(draft)
    # This is false if one of the URL filters is in Java, which may be what bounded the crawl.
    if is_narrower_than_in_stormcrawler(draft.original):
        draft.set("crawl.scope", "any")
        message = "crawl.scope is any: with no HostURLFilter, links are followed to every host."
        draft.changed("urlfilters.config.file", message)
    if of_kind(draft, "spouts.FrontierSpout") or of_kind(draft, "bolts.StatusUpdaterBolt"):
        _name_the_frontier(draft)


def _rename(draft: Draft) -> None:
    declarations = catalogue.stock_declarations()
    for key in list(draft.config):
        new = re.sub(r"^es\.", "opensearch.", key.lower())
        new = "http.robots.file.skip" if new == "http.skip.robots" else new
        is_read = any(declared.matches(new) for declared in declarations)
        if new != key.lower() and is_read and not draft.key(new):
            draft.config[new] = draft.config.pop(key)
            draft.changed(key, f"{key} is now {new}.")


def _is_unfilled(value: Any) -> bool:
    return bool(_UNFILLED.search(str(value)))


def _name_the_agent(draft: Draft) -> None:
    parts = [key for key in draft.config if key.lower().startswith("http.agent.")]
    if blank := [
        key for key in parts if _is_unfilled(draft.config[key]) or draft.config[key] == ""
    ]:
        for key in blank:
            del draft.config[key]
        draft.needs(blank[0], f"tell site owners who crawls, in {', '.join(blank)}.")
    product = re.match(r"[A-Za-z_-][\w.-]*", str(draft.value("http.agent") or ""), re.ASCII)
    if product and not draft.value("http.agent.name") and product[0] != "Mozilla":
        draft.set("http.agent.name", product[0])
        message = f"http.agent.name is {product[0]}, so that its rules in robots.txt are obeyed."
        draft.changed("http.agent", message)


def _replace_classes(draft: Draft) -> None:
    for key, value in list(draft.config.items()):
        name, short = key.lower(), stormcrawler.short_name(str(value)) or ""
        is_own = is_java_name(value) and draft.java.is_own(value)
        if name == "scheduler.class" and is_own:
            is_adaptive = draft.java.stock_base(value) == "persistence.AdaptiveScheduler"
            draft.config[key] = stock = "AdaptiveScheduler" if is_adaptive else "DefaultScheduler"
            draft.needs(key, f"{value} became {stock}. Set its intervals with fetchInterval.*.")
        elif name.endswith(".protocol.implementation") and re.search("playwright|selenium", short):
            del draft.config[key]
            draft.set("render.mode", "all")
            draft.changed(key, f"render.mode is all, in place of {short}.")
        elif name.endswith((".protocol.implementation", "metadata.transfer.class")) and is_own:
            del draft.config[key]
            draft.needs(key, f"{value} is left out. Name a Python class in {key}.")
        elif reason := stormcrawler.refusal(key, value):
            del draft.config[key]
            draft.changed(key, f"{key} is left out: {reason.split('. ')[0].rstrip('.')}.")


def _drop_unread(draft: Draft) -> None:
    declarations = catalogue.stock_declarations()
    unused = tuple(prefix for prefix, kind in _STORES.items() if not of_kind(draft, kind))
    dropped: dict[str, list[str]] = {}
    for key in list(draft.config):
        is_read = any(declared.matches(key) for declared in declarations)
        is_known = among(key, [*stormcrawler.KEYS, *stormcrawler.JVM_KEYS])
        if key.lower().startswith((*unused, *WITHOUT_EFFECT)) or (is_known and not is_read):
            del draft.config[key]
            dropped.setdefault(draft.place(key).source, []).append(key)
    for keys in dropped.values():
        draft.changed(
            min(keys, key=lambda key: draft.place(key).line or 0),
            f"left out, as nothing here reads them: {', '.join(keys)}.",
        )


def _name_the_frontier(draft: Draft) -> None:
    if draft.original.embeds_frontier or draft.value("urlfrontier.embedded.path"):
        return
    for name in _FRONTIER_KEYS:
        if (key := draft.key(name)) and _is_unfilled(draft.config[key]):
            del draft.config[key]
            draft.changed(key, f"{key} is left out, as no properties file (--filter) fills it.")
    if not any(map(draft.value, _FRONTIER_KEYS)):
        draft.set("urlfrontier.address", DEFAULT_FRONTIER)
        draft.changed("urlfrontier.address", f"urlfrontier.address is {DEFAULT_FRONTIER}.")
    for spout in of_kind(draft, "spouts.FrontierSpout"):
        if (nodes := len(frontier_addresses(draft))) and spout["parallelism"] != nodes:
            spout["parallelism"] = nodes
            message = f"{spout['id']!r} has parallelism {nodes}: one task for each frontier server."
            draft.changed(spout["id"], message)


def frontier_addresses(draft: Draft) -> list[str]:
    if not any(map(draft.value, _FRONTIER_KEYS)):
        return []
    try:
        return FrontierSettings.read(draft.config).connection.addresses
    except SettingsError:  # The check of the new project reports it.
        return []
