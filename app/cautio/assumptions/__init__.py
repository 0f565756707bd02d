"""What the user declares about the system."""
