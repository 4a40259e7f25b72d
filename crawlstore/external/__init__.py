"""The external stores. A driver is imported only when its store is opened."""
