"""File formats to and from the store."""
