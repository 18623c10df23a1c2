"""Makes the man pages and shell completions from the program's own --help."""
