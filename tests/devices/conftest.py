"""These tests need eight host devices, and so a process of their own: `make test-devices`."""

import jax

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 8)
