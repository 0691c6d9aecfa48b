"""The DICOM transfer syntaxes that are read (PS3.6 table A-1)."""

IMPLICIT_LITTLE_ENDIAN = "1.2.840.10008.1.2"
EXPLICIT_LITTLE_ENDIAN = "1.2.840.10008.1.2.1"
DEFLATED = "1.2.840.10008.1.2.1.99"
BIG_ENDIAN = "1.2.840.10008.1.2.2"
RLE = "1.2.840.10008.1.2.5"

NATIVE = (EXPLICIT_LITTLE_ENDIAN, IMPLICIT_LITTLE_ENDIAN, DEFLATED, BIG_ENDIAN)
_COMPRESSED = "1.2.840.10008.1.2.4."
_LOSSLESS_JPEG = tuple(_COMPRESSED + end for end in ("70", "57", "80"))
_LOSSY_JPEG = tuple(_COMPRESSED + end for end in ("81", "51", "50"))
_LOSSLESS_JPEG_2000 = tuple(_COMPRESSED + end for end in ("90", "201", "202"))
_LOSSY_JPEG_2000 = tuple(_COMPRESSED + end for end in ("91", "203"))
JPEG_2000 = _LOSSLESS_JPEG_2000 + _LOSSY_JPEG_2000
LOSSY = _LOSSY_JPEG_2000 + _LOSSY_JPEG

# In order of preference: a peer that is offered this list never compresses with loss for us.
TRANSFER_SYNTAXES = (*NATIVE, *_LOSSLESS_JPEG, *_LOSSLESS_JPEG_2000, RLE, *LOSSY)
