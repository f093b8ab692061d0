"""llama.cpp's own `/completion`."""
