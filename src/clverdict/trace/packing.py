"""Makes the zstd frame that holds some bytes."""

import struct
import sys

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

LARGE = 2 << 20
SAMPLES, SAMPLE_BYTES = 8, 16 << 10
BLOCK_BYTES = 128 << 10
FRAME_START = struct.pack("<IBB", 0xFD2FB528, 0, 7 << 3)  # no content size, and a window of one block
Piece = bytes | memoryview


def _shrinks(plain: memoryview) -> bool:
    sample = b"".join(plain[start:][:SAMPLE_BYTES] for start in range(0, len(plain), len(plain) // SAMPLES))
    return len(zstd.compress(sample, level=-50)) < 0.9 * len(sample)


def _raw_blocks(plain: memoryview) -> list[Piece]:
    pieces: list[Piece] = [FRAME_START]
    for start in range(0, len(plain), BLOCK_BYTES):
        block, last = plain[start:][:BLOCK_BYTES], start + BLOCK_BYTES >= len(plain)
        pieces += (len(block) << 3 | last).to_bytes(3, "little"), block
    return pieces


def pack(plain: bytes | bytearray) -> list[Piece]:
    """The frame, in pieces. Large data that would hardly shrink is not copied."""
    if len(plain) < LARGE:
        return [zstd.compress(plain, level=1)]
    view = memoryview(plain)
    return [zstd.compress(plain, level=-50)] if _shrinks(view) else _raw_blocks(view)


def unpack(packed: bytes, size: int) -> bytes:
    """Raises ValueError unless it is one frame of exactly that size. It never makes more."""
    decompressor = zstd.ZstdDecompressor()
    try:
        plain = decompressor.decompress(packed, size + 1)
    except zstd.ZstdError as error:
        raise ValueError(error) from None
    if len(plain) != size or not decompressor.eof:
        raise ValueError("the frame is not of its stated size")
    return plain
