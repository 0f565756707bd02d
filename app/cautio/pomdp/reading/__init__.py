"""Turn model files into models."""
