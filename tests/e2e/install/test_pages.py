"""The Markdown pages lead only to what exists, and their example policies are valid."""

import re
import subprocess

import pytest

from lab.pages import BLOCK, CHECKOUT

pytestmark = pytest.mark.any_user

MANUAL = sorted(CHECKOUT.glob("docs/*.md"))
PAGES = [*sorted(CHECKOUT.glob("*.md")), *MANUAL]
LINK = re.compile(r"\]\(([^)#]*)(?:#([^)]*))?\)")
FOLDERS = "bench cli config fuzz ipc lib packaging scripts tests filter policy worker".split()
FOLDERS += "broker connector credentials libkeyhole proxy sandbox supervisor".split()

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose(page):
    return BLOCK.sub("", page.read_text())


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@each_page
def test_links_and_anchors_resolve(page):
    for path, anchor in LINK.findall(prose(page)):
        if "://" not in path:
            target = page.parent / path if path else page
            assert target.exists(), path
            assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@each_page
def test_paths_in_the_source_tree_exist(page):
    paths = re.findall(rf"`((?:{'|'.join(FOLDERS)})/[a-z0-9_./-]*)[` ]", prose(page))
    roots = (CHECKOUT, CHECKOUT / "tests/e2e")
    assert [each for each in paths if not any((root / each).exists() for root in roots)] == []


def test_the_readme_links_to_every_page():
    linked = {CHECKOUT / path for path, _ in LINK.findall(prose(CHECKOUT / "README.md"))}
    assert set(MANUAL) - linked == set()


def test_the_source_names_only_pages_that_exist():
    folders = [each for each in FOLDERS if (CHECKOUT / each).exists()]
    search = ["grep", "-rIhoE", r"docs/[a-z-]+\.md", *folders]
    named = set(subprocess.check_output(search, cwd=CHECKOUT, text=True).split())
    for source in CHECKOUT.glob("manual/*.in"):
        text = source.read_text().replace("\\-", "-")
        named.update(f"docs/{each}" for each in re.findall(r"[a-z-]+\.md\b", text))
    assert [each for each in named if not (CHECKOUT / each).exists()] == []


def test_the_threat_model_cites_tests_that_exist():
    """A citation is a file of tests/e2e, and then perhaps tests in it, without their prefix."""
    text = prose(CHECKOUT / "docs/threat-model.md")
    citations = re.findall(r"`(\w+/test_\w+\.py)`((?:[:,] `\w+`)*)", text)
    assert citations
    for file, names in citations:
        source = (CHECKOUT / "tests/e2e" / file).read_text()
        for name in re.findall(r"\w+", names):
            assert f"def test_{name}(" in source, (file, name)


@pytest.mark.parametrize("page", ["secrets.md", "presets.md", "github.md"])
def test_example_policies_are_valid(keyhole, page):
    """policy/test_check.py covers policy.md."""
    blocks = BLOCK.findall((CHECKOUT / "docs" / page).read_text())
    examples = [text for language, text in blocks if language == "yaml"]
    assert examples
    for example in examples:
        (keyhole.work / "example.yaml").write_text(example)
        result = keyhole.command("check", "-c", "example.yaml")
        assert result.returncode == 0, result.stderr
