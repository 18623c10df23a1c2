"""Real installers put programs in the sandbox's home, beside the host's read-only ones."""

import zipfile

from lab.job import output_of
from lab.programs import SYSTEM_PATH, installation_of


def write_wheel(folder, name):
    about = {
        "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n",
        "RECORD": f"{name}.py,,\n",
    }
    with zipfile.ZipFile(folder / f"{name}-1-py3-none-any.whl", "w") as archive:
        archive.writestr(f"{name}.py", f"def main(): print('{name}')\n")
        for file, text in about.items():
            archive.writestr(f"{name}-1.dist-info/{file}", text)


def test_installed_programs_are_on_path_in_the_next_run(programs, keyhole):
    home = keyhole.home
    for folder in (".local/bin", ".local/lib", ".cargo/bin", ".local/share/uv/tools/old/bin"):
        (home / folder).mkdir(parents=True)
    before = sorted(home.rglob("*"))
    write_wheel(keyhole.work, "by_pip")
    write_wheel(keyhole.work, "by_uv")
    programs.write("js/package.json", '{"name": "by_npm", "version": "1.0.0", "bin": "main.js"}')
    programs.write("js/main.js", "#!/usr/bin/env node\nconsole.log('by_npm')")
    programs.write("rust/Cargo.toml", '[package]\nname = "by_cargo"\nversion = "1.0.0"\n')
    programs.write("rust/src/main.rs", 'fn main() { println!("by_cargo") }')

    tools = [each for each in map(installation_of, ("uv", "cargo")) if each]
    path = ":".join([*(f"{each}/bin" for each in (*tools, home / ".local")), SYSTEM_PATH])
    script = """npm install -g --offline ./js
        python3 -m pip install --user --no-index by_pip-*.whl
        uv tool install --offline --python python3 by_uv-*.whl
        cargo install --offline --debug --path rust"""
    flags = [f"--share={each}" for each in tools]
    output_of(keyhole.run("sh", "-ec", script, flags=flags, env={"PATH": path}))

    names = ["by_npm", "by_pip", "by_uv", "by_cargo"]
    assert output_of(keyhole.run("sh", "-ec", ";".join(names))).split() == names
    assert sorted(home.rglob("*")) == before
