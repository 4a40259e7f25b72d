"""Runs a page's JavaScript in headless Chromium. Only `settings` is loaded while that is off.

Start with `renderer`. The browser has no network of its own: `page_requests` intercepts what a page
asks for, and `resources` fetches it under robots.txt and the host's delay. `tab` loads the page,
`actions` scrolls and clicks in it, and `dom` reads it.
"""
