"""A frontier in Redis, which several servers can share."""
