#!/usr/bin/python3
"""Wrong on purpose: drops the port by cutting at the first colon, as in CVE-2025-47241."""

import sys
from urllib.parse import urlsplit

for line in sys.stdin:
    try:
        authority = urlsplit(line.rstrip("\n")).netloc
    except ValueError:
        authority = ""
    print("allow" if authority.partition(":")[0] == sys.argv[1] else "deny")
