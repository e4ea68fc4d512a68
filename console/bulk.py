"""Endpoints for many actions at once."""

from signoff.console.routes import Route

ROUTES: list[Route] = []
