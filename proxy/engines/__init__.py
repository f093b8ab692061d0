"""Launching, supervising and asking engines: all that is peculiar to one of them."""
