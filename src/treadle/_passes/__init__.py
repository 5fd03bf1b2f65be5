"""From IR to IR, one function each."""
