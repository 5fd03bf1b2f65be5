"""What exists only so that programs written for Warp run unchanged, or fail clearly."""
