"""What the service shows over HTTP: the page, its JSON, the report and the metrics."""
