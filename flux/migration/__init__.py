"""Turns a StormCrawler project into one that runs here, for `fluxcrawl migrate`.

Start with `project.migrate`. It fills a `draft.Draft` through `components`, `data_files` and
`settings`. `java_sources` reads the Maven project, and `stubs` writes Python in place of its Java.
"""
