"""usage: python3 -m manual PROGRAM FOLDER PRESET...

Fills in each NAME.in beside this file, and writes it to FOLDER/NAME.
"""

import sys
from pathlib import Path

from manual import roff, shells
from manual.commands import output_of, read_program


def main(path: str, folder: str, *presets: str) -> None:
    program = read_program(path)
    values = {
        "VERSION": output_of(path, "--version").strip(),
        "PRESETS": " ".join(sorted(presets)),
        "LOGINS": "github mcp openai",
        "PRESET_LIST": roff.escape(", ".join(sorted(presets))),
        "OVERVIEW": roff.overview(program),
        "COMMANDS": roff.commands(program),
        "BASH": shells.bash(program),
        "ZSH": shells.zsh(program),
        "FISH": shells.fish(program),
    }
    for template in Path(__file__).parent.glob("*.in"):
        text = template.read_text()
        for name, value in values.items():
            text = text.replace(f"@{name}@", value)
        Path(folder, template.stem).write_text(text)


main(*sys.argv[1:])
