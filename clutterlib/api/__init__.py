"""The calls and types that `import clutterlib` gives. Each is a thin layer over the stages and drivers."""
