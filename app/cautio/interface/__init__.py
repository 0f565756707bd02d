"""What the library and the client share: their calls, uploads and answers."""
