"""Jets: values that carry their derivatives along a few directions, as structs."""
