"""Converts model values to protobuf messages, and back."""

from orbit_api.wire.codec import (
    DECODED_GROWTH,
    check_bytes,
    decode,
    decode_all,
    decode_each,
    encode,
    message_type_in,
    pages,
)

__all__ = ["DECODED_GROWTH", "check_bytes", "decode", "decode_all", "decode_each", "encode", "message_type_in", "pages"]
