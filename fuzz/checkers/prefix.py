#!/usr/bin/python3
"""Wrong on purpose: allows any URL that starts with https://HOST."""

import sys

for line in sys.stdin:
    print("allow" if line.startswith("https://" + sys.argv[1]) else "deny")
