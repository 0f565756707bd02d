"""One request, one function and one answer for each question about hidden state."""
