"""All that touches Ray. These layers are thin: they call the library's own functions."""
