"""Stored data sets: their metadata in a database, and their arrays in the data folder."""
