"""What all questions share: their fields, their parsing, their limits and their time."""
