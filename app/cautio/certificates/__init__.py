"""A guarantee written out: as a certificate, and step by step."""
