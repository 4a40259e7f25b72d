"""HTTP. Only `client` imports aiohttp, which is slow to load."""
