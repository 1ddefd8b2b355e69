"""The staring, coherent radar."""
