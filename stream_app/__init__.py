"""The service around `valuation`: files, Kafka, metrics, the page and the command line."""
