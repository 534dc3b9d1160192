"""The running service: records are folded into ledgers, ledgers are checkpointed, and their sum is valued.

`chunks`, `ledger`, `roster`, `folding` and `judge` touch no socket. `agents` joins them into the one path
that `serve`, `replay` and `demo` share, and the other modules connect that path to Kafka.
"""
