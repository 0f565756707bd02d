"""The commands that ask questions, of a server or in this process."""
