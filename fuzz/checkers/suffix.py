#!/usr/bin/python3
"""Wrong on purpose: allows any host that ends with HOST, with or without a dot before it."""

import sys
from urllib.parse import urlsplit

for line in sys.stdin:
    try:
        host = urlsplit(line.rstrip("\n")).hostname or ""
    except ValueError:
        host = ""
    print("allow" if host.endswith(sys.argv[1]) else "deny")
