"""From the bytes of a page to its text, its links and what else it says about itself."""
