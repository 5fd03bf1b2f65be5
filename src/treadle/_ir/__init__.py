"""The typed SSA form that every pass reads and writes. Start with `nodes`, then `ops`."""
