"""Reads the commands, subcommands and flags out of --help, whose form cli/arguments.h gives."""

import dataclasses
import re
import subprocess

FLAG = re.compile(r"(?<![\w-])(--?[a-z][a-z0-9-]*)(?: ([A-Z][^\s,]*))?")
FLAG_ROW = re.compile(r"  ((?:-[\w-]+(?: [A-Z][^\s,]*| -(?= ))?(?:, | (?=--))?)+) *(.*)")


@dataclasses.dataclass
class Flag:
    name: str
    value: str  # its placeholder, as in FILE; empty for a switch
    summary: str

    @property
    def takes_path(self) -> bool:
        return self.value in ("FILE", "DIR", "PATH")


@dataclasses.dataclass
class Row:
    """One entry in a list of flags."""

    heading: str
    text: str


@dataclasses.dataclass
class Help:
    usage: list[str]
    body: list[str | Row]
    examples: list[str]


@dataclasses.dataclass
class Command:
    words: list[str]  # after "keyhole"
    summary: str
    help: Help
    flags: list[Flag]
    subcommands: list["Command"]


def output_of(program: str, *arguments: str) -> str:
    return subprocess.check_output([program, *arguments], text=True)


def parse_block(block: str) -> list[str | Row]:
    parts: list[str | Row] = []
    for line in block.splitlines():
        last = parts[-1] if parts else None
        if row := FLAG_ROW.match(line):
            parts.append(Row(row[1], row[2]))
        elif isinstance(last, Row) and line.startswith(" "):
            last.text = f"{last.text} {line.strip()}".strip()
        elif isinstance(last, str):
            parts[-1] = f"{last}\n{line}"
        else:
            parts.append(line)
    return parts


def parse_help(text: str) -> Help:
    text, *examples = re.split(r"^examples?:\n", text, maxsplit=1, flags=re.M | re.I)
    usage, *blocks = text.strip().split("\n\n")
    return Help(
        [line[len("usage: ") :] for line in usage.splitlines()],
        [part for block in blocks for part in parse_block(block)],
        [line.removeprefix("  ") for line in "".join(examples).splitlines()],
    )


def flags_of(help: Help, usage: str) -> list[Flag]:
    """Those that `usage` spells out, and those that the help ties to no form of the command."""
    flags = {name: Flag(name, value.rstrip("]."), "") for name, value in FLAG.findall(usage)}
    tied = dict(FLAG.findall("\n".join(help.usage)))
    for row in help.body:
        if isinstance(row, Row):
            summary = re.split(r"; | \(default", row.text)[0]
            for name, value in FLAG.findall(row.heading):
                if name in flags or (usage.strip() and name not in tied):
                    flags[name] = Flag(name, value, summary)
    return [*flags.values(), Flag("--help", "", "show the flags and examples")]


def read_subcommand(program: str, words: list[str]) -> Command:
    help = parse_help(output_of(program, *words, "--help"))
    forms = re.split(r"\n(?=keyhole )", "\n".join(help.usage))
    usage = "\n".join(form for form in forms if form.split()[1:3] == words)
    usage, *summary = re.split(r"(?<=\S) {2,}(?=[a-z])", usage)
    return Command(words, "".join(summary[:1]), help, flags_of(help, usage), [])


def read_command(program: str, name: str, summary: str) -> Command:
    help = parse_help(output_of(program, name, "--help"))
    usage = "\n".join(help.usage)
    verbs = dict.fromkeys(re.findall(rf"^keyhole {name} ([a-z][a-z-]*)", usage, re.M))
    own_usage = re.sub(rf"^keyhole {name} [a-z].*(\n .*)*", "", usage, flags=re.M)
    subcommands = [read_subcommand(program, [name, verb]) for verb in verbs]
    return Command([name], summary, help, flags_of(help, own_usage), subcommands)


def read_program(program: str) -> Command:
    """The program itself, as the command with no words."""
    text = output_of(program, "--help")
    rows = re.findall(r"^  ([a-z]+) +(.*)", text.partition("\nexamples:")[0], re.M)
    flags = [Flag("--help", "", "list the commands"), Flag("--version", "", "print the version")]
    return Command([], "", parse_help(text), flags, [read_command(program, *row) for row in rows])


def walk(command: Command) -> list[Command]:
    return [command, *(each for child in command.subcommands for each in walk(child))]
