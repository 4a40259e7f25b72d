"""The routes of crawl requests."""

from fastapi import APIRouter

router = APIRouter()
"""Under `/api/v1`."""
downloads = APIRouter()
"""At the root, and without a key."""
