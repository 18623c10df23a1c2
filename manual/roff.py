"""Writes commands as the sections of a man page."""

import re

from manual.commands import Command, Help, Row, walk


def escape(text: str) -> str:
    """Glyphs are named so that what a reader copies from the page is ASCII."""
    glyphs = {"\\": r"\e", "-": r"\-", "'": r"\(aq", "`": r"\(ga", "~": r"\(ti", "^": r"\(ha"}
    return re.sub(r"^\.", r"\\&.", "".join(glyphs.get(each, each) for each in text), flags=re.M)


def prose(text: str) -> str:
    pieces = text.split("`")
    return "".join(rf"\fB{escape(p)}\fR" if i % 2 else escape(p) for i, p in enumerate(pieces))


def synopsis(text: str) -> str:
    return r"\fB" + re.sub(r"[A-Z]{2,}", r"\\fI\g<0>\\fB", escape(text)) + r"\fR"


def section(title: str, help: Help) -> list[str]:
    lines = [f'.SS "{escape(title)}"']
    for form in re.split(r"\n(?=keyhole )", "\n".join(help.usage)):
        form, *remark = re.split(r" {2,}(?=[a-z])", re.sub(r"\n +(?=[-[])", " ", form))
        lines += [synopsis(form), *(rf"\(em {prose(each.strip())}" for each in remark), ".br"]
    lines.pop()
    for part in help.body:
        if isinstance(part, Row):
            lines += [".TP", synopsis(part.heading), prose(part.text)]
        else:
            lines += [".PP", prose(part)]
    return [
        *lines,
        ".PP",
        "For example:",
        ".PP",
        ".RS 4",
        ".EX",
        *map(escape, help.examples),
        ".EE",
        ".RE",
    ]


def commands(program: Command) -> str:
    lines = []
    for command in program.subcommands:
        shown = []
        for each in walk(command):
            if each.help not in shown:  # Subcommands may share their command's.
                shown.append(each.help)
                lines += section(" ".join(["keyhole", *each.words]), each.help)
    return "\n".join(lines)


def overview(program: Command) -> str:
    rows = [f".TP 10\n.B {each.words[0]}\n{prose(each.summary)}" for each in program.subcommands]
    return "\n".join(rows)
