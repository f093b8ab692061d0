"""Shows people what is wrong and what was mended: captures, `replay` and `doctor`."""
