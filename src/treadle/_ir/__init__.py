"""The typed IR: its nodes and operations, and the means to build, print, check and run it."""
