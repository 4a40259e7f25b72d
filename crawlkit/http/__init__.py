"""HTTP. Nothing that `settings` imports may import aiohttp, which is slow to load."""
