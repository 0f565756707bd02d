"""Every question: its shape, how it is read, and the service function that answers it."""
