"""One module per API: its events to neutral pieces, and back. No I/O."""
