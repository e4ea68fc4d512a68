"""The HTTP API and the SQL view of the audit topic. Holds no truth of its own."""
