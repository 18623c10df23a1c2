"""Writes the cases that each shell's template needs, one for each command and subcommand."""

from shlex import quote

from manual.commands import Command, Flag, walk


def name_of(command: Command) -> str:
    return quote(" ".join(["keyhole", *command.words]))


def bash(program: Command) -> str:
    cases = []
    for command in walk(program):
        lists = {
            "subcommands": [each.words[-1] for each in command.subcommands],
            "flags": [flag.name for flag in command.flags],
            "with_value": [flag.name for flag in command.flags if flag.value],
            "with_path": [flag.name for flag in command.flags if flag.takes_path],
        }
        settings = "".join(f"        {key}={quote(' '.join(lists[key]))}\n" for key in lists)
        cases.append(f"    {name_of(command)})\n{settings}        ;;")
    return "\n".join(cases)


def zsh_flag(flag: Flag) -> str:
    summary = flag.summary.replace("[", r"\[").replace("]", r"\]").replace(":", r"\:")
    if not flag.value:
        return f"{flag.name}[{summary}]"
    action = "_files" if flag.takes_path else "($presets)" if flag.name == "--preset" else " "
    joiner = "=" if flag.name.startswith("--") else ""
    label = flag.value.replace(":", r"\:")
    return f"*{flag.name}{joiner}[{summary}]:{label}:{action}"


def zsh(program: Command) -> str:
    cases = []
    for command in walk(program):
        lists = {
            "subcommands": [f"{each.words[-1]}:{each.summary}" for each in command.subcommands],
            "flags": [zsh_flag(flag) for flag in command.flags],
        }
        settings = "".join(f"        {k}=({' '.join(map(quote, lists[k]))})\n" for k in lists)
        cases.append(f"    {name_of(command)})\n{settings}        ;;")
    return "\n".join(cases)


def fish_quote(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


def fish_flag(flag: Flag) -> str:
    name = f"-l {flag.name[2:]}" if flag.name.startswith("--") else f"-s {flag.name[1:]}"
    if flag.name == "--preset":
        return f"{name} -x -a '(__keyhole_presets)'"
    return f"{name} -r -F" if flag.takes_path else f"{name} -x" if flag.value else name


def fish(program: Command) -> str:
    lines = []
    for command in walk(program):
        words = " ".join(["keyhole", *command.words])
        for each in command.subcommands:
            offer = f"-f -a {each.words[-1]} -d {fish_quote(each.summary)}"
            lines.append(f"complete -c keyhole -n '__keyhole_is {words}' {offer}")
        condition = "__keyhole_is" if command.subcommands else "__keyhole_in"
        for flag in command.flags:
            offer = f"{fish_flag(flag)} -d {fish_quote(flag.summary)}"
            lines.append(f"complete -c keyhole -n '{condition} {words}' {offer}")
    return "\n".join(lines)
