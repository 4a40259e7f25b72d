"""The steps from a flux file's text to a topology.

`yaml_syntax` parses the text, `definitions` reads that into a `document`, and `building` makes the
objects, with `classes` to find each class and `calls` to pass its arguments. Start with `document`.
"""
