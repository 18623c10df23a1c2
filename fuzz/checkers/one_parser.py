#!/usr/bin/python3
"""Wrong on purpose: compares the host exactly, but trusts every client to parse as urllib does."""

import sys
from urllib.parse import urlsplit

for line in sys.stdin:
    try:
        host = urlsplit(line.rstrip("\n")).hostname
    except ValueError:
        host = None
    print("allow" if host == sys.argv[1] else "deny")
