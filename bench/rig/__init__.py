"""What the benchmark and the demo both need: a binary, a sealed network, certificates."""
