"""A grant's defaults and maxima. The commands import them, so this loads no library: the hook must start quickly."""

DEFAULT_GRANT_MS, MAX_GRANT_MS = 3_600_000, 24 * 3_600_000
DEFAULT_USES, MAX_USES = 100, 1000
