"""One package per API, with a decoder (events to pieces) and an encoder (pieces to events). No I/O."""
