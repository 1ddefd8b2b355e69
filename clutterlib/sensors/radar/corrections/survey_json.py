"""A survey's blocks as scan folders store them. It is apart from `survey`, so that correcting needs no pydantic."""

from pydantic import TypeAdapter

from clutterlib.sensors.radar.corrections.survey import Block

_BLOCK = TypeAdapter(Block)


def block_to_json(block: Block) -> bytes:
    return _BLOCK.dump_json(block)


def block_from_json(stored: str | bytes) -> Block:
    return _BLOCK.validate_json(stored)
