"""Questions as durable jobs."""
