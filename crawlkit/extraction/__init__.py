"""Records and metadata from pages, by selectors that users write."""
