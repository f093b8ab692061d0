"""Model families and tool formats as data, and the six grammars that read them. No I/O."""
