"""The service around the library: HTTP, jobs, storage and the page."""
