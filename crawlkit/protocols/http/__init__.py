"""An HTTP/1.1 and HTTP/2 client that reads answers as leniently as browsers do.

Start with `client`. `channels`, `connector` and `pool` provide its connections, and `head`,
`framing`, `http2` and `codings` read a response. `credentials`, `cookies`, `sessions` and
`redaction` deal with logins.
"""
