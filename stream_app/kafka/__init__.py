"""Talking to Kafka: connections, a market's topics and ACLs, and the small clients behind the commands."""
