"""Files as named columns, and what those columns do."""
