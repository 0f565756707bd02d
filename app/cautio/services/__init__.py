"""One function for each question that the service answers."""
