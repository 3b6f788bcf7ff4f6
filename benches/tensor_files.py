"""What the writers of random models and adapters share."""

import json
import math
import struct


def safetensors_header(shapes: dict[str, list[int]], dtype: str, value_bytes: int) -> bytes:
    """For tensors that follow it in the order of `shapes`."""
    header: dict[str, object] = {"__metadata__": {"format": "pt"}}
    end = 0
    for name, shape in shapes.items():
        start, end = end, end + value_bytes * math.prod(shape)
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    return struct.pack("<Q", len(text)) + text
