"""Live streams: the WebSocket, the workers that score it, and the replays that the page sends through it."""
