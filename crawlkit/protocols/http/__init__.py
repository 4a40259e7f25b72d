"""An HTTP/1.1 client that reads answers as leniently as browsers do.

Start with `client`. `connector` and `pool` provide its connections, and `head`, `framing` and
`codings` read a response. `credentials`, `cookies`, `sessions` and `redaction` deal with logins.
"""
