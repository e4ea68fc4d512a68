"""A package, so that pytest stops the shared deployment when these tests end."""
