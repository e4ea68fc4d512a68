"""Kafka's four codecs as streams. aiokafka decompresses a whole batch at once, and a megabyte can hold gigabytes."""

import gzip
import io
import zlib
from collections.abc import Iterator
from functools import partial

import cramjam
import zstandard

_CHUNK_BYTES = 256 * 1024
_MAX_SNAPPY_BLOCK_BYTES = 64 * 1024 * 1024  # a block cannot be read in parts
_XERIAL_HEADER = b"\x82SNAPPY\0"  # Java's framing of snappy; two version numbers follow
_LZ4_IS_STORED = 1 << 31


def decompressed(codec: int, data: memoryview) -> Iterator[bytes | memoryview]:
    """In chunks. They end early where the data is damaged."""
    try:
        yield from _CODECS[codec](data)
    except (OSError, EOFError, LookupError, zlib.error, zstandard.ZstdError, cramjam.DecompressionError):
        return


def _plain(data: memoryview) -> Iterator[bytes | memoryview]:
    return (data[start : start + _CHUNK_BYTES] for start in range(0, len(data), _CHUNK_BYTES))


def _gzip(data: memoryview) -> Iterator[bytes]:
    return iter(partial(gzip.GzipFile(fileobj=io.BytesIO(data)).read1, _CHUNK_BYTES), b"")


def _snappy(data: memoryview) -> Iterator[bytes | memoryview]:
    for block in _xerial_blocks(data) if data[:8] == _XERIAL_HEADER else [data]:
        if cramjam.snappy.decompress_raw_len(block) > _MAX_SNAPPY_BLOCK_BYTES:
            return
        yield from _plain(memoryview(cramjam.snappy.decompress_raw(block)))


def _xerial_blocks(data: memoryview) -> Iterator[memoryview]:
    end = 16
    while end < len(data):
        start = end + 4
        end = start + int.from_bytes(data[end:start])
        yield data[start:end]


def _lz4(data: memoryview) -> Iterator[bytes | memoryview]:
    """One frame. Kafka accepts only blocks that are independent of each other, of up to 4 MiB."""
    has_block_checksums, has_content_size = bool(data[4] & 0x10), bool(data[4] & 0x08)
    room = bytearray(1 << 8 + 2 * (data[5] >> 4 & 7))
    position = 7 + 8 * has_content_size
    while size := int.from_bytes(data[position : position + 4], "little"):
        block = data[position + 4 : position + 4 + size % _LZ4_IS_STORED]
        position += 4 + len(block) + 4 * has_block_checksums
        yield (
            block if size & _LZ4_IS_STORED else bytes(room[: cramjam.lz4.decompress_block_into(block, room, len(room))])
        )


def _zstd(data: memoryview) -> Iterator[bytes]:
    reader = zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True)
    return iter(partial(reader.read1, _CHUNK_BYTES), b"")


_CODECS = (_plain, _gzip, _snappy, _lz4, _zstd)
