"""Small images and PDFs, each different from the others."""

import struct
import zlib
from io import BytesIO

from pypdf import PdfWriter


def png(n=0, *, padding=0):
    """One pixel, with the comment that `mark(n)` gives."""

    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    return b"".join(
        [
            b"\x89PNG\r\n\x1a\n",
            chunk(b"IHDR", struct.pack(">IIBBBBB", 1, 1, 8, 0, 0, 0, 0)),
            chunk(b"tEXt", b"Comment\0" + mark(n) + b" " * padding),
            chunk(b"IDAT", zlib.compress(b"\0\0")),
            chunk(b"IEND", b""),
        ]
    )


def mark(n):
    return b"scan number %d." % n


def pdf(pages=1):
    writer, written = PdfWriter(), BytesIO()
    for _ in range(pages):
        writer.add_blank_page(72, 72)
    writer.write(written)
    return written.getvalue()
