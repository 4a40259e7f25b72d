"""What `scripts/service` is made of. It needs nothing but the standard library."""
