"""Checks on WCXB's `dev` pages that text and Markdown say what a reader sees."""
