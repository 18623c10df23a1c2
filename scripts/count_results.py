"""Prints how many cases of a JUnit report passed, and how many did anything else."""

import sys
from xml.etree import ElementTree


def has_passed(case: ElementTree.Element) -> bool:
    return not any(child.tag in ("failure", "error", "skipped") for child in case)


results = [has_passed(case) for case in ElementTree.parse(sys.argv[1]).iter("testcase")]
print(results.count(True), results.count(False))
