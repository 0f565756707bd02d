"""Questions as durable jobs, on DBOS."""
