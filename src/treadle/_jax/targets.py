"""The names under which XLA knows the native handler. Exported programs hold the first two."""

TARGET = "treadle_launch"
# For calls that XLA asks us to divide among devices, and for their parts.
SHARDED_TARGET = "treadle_sharded_launch"
# On CUDA, for calls that XLA may trace into a command buffer.
TRACEABLE_TARGET = "treadle_traceable_launch"
