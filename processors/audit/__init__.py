"""The audit log's seal, its filters and its export."""
