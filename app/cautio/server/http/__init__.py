"""Routers and error responses. HTTP stops here."""
