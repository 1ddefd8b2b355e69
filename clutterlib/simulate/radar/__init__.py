"""Simulated radar: sea, land, rain, targets and receivers."""
