"""Tests of real programs. scripts/fetch-clients gets them, and docs/presets.md lists them."""

import pytest

from lab.programs import Programs


@pytest.fixture
def programs(keyhole, authority, dns):
    instance = Programs(keyhole, authority, dns)
    yield instance
    instance.stop()
