"""The web UI: static files that call the REST API."""

from fastapi import FastAPI


def mount(app: FastAPI) -> None:
    pass
