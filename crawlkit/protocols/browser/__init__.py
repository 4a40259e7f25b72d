"""Runs a page's JavaScript in headless Chromium. Only `settings` is loaded while that is off."""
