#!/usr/bin/env python3
"""Packs a rowcall.exe with its manual: scripts/dev/zip.py EXE. Prints the zip's path."""

import sys
import tomllib
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def pack(program: Path) -> Path:
    name = f"rowcall-{tomllib.loads((ROOT / 'Cargo.toml').read_text())['package']['version']}-windows-x86_64"
    packed = ROOT / "target" / f"{name}.zip"
    beside = [ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("LICENSE*"), *(ROOT / "docs").rglob("*")]
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(program, f"{name}/rowcall.exe")
        for file in sorted(filter(Path.is_file, beside)):
            archive.write(file, f"{name}/{file.relative_to(ROOT).as_posix()}")
    return packed


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    print(pack(Path(sys.argv[1])))
