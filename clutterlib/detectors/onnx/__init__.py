"""A network detector as one ONNX graph, from I/Q to score.

The graph is traced from the detector's own torch modules. `tracing` records a feature map, and replays it with the
`real_operators`, as ONNX has no complex tensors. `step` joins that to the network, for a fixed number of windows.
`graph` converts the step and loops it over any input, and `checking` runs the result against the library.
"""
