"""Compressed streams to samples. Left alone, decoders fill a short stream with grey."""
