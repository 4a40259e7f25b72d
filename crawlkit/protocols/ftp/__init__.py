"""The `ftp` and `ftps` protocols. Start with `client`; `session` speaks to the server."""
