"""Assembles the toolchain of an agent from a folder: a whole Python that needs nothing of a task's image.

    assemble_python.py OUT

A pod copies the result, so the standard library is one archive of bytecode.
"""

import shutil
import sys
import sysconfig
from pathlib import Path

from assemble_runner import copy_libraries, write_bytecode

HERE = Path(__file__).parent
UNUSED_PACKAGES = {"ensurepip", "idlelib", "lib2to3", "pydoc_data", "test", "tkinter", "turtledemo", "venv"}
UNUSED_EXTENSIONS = ("_test*", "_xx*", "xx*", "_ctypes_test*", "_dbm*", "nis*")
# A manylinux wheel may count on these, and the task's own would not suit this loader.
FOR_WHEELS = (
    "libstdc++.so.6",
    "libpthread.so.0",
    "libdl.so.2",
    "librt.so.1",
    "libutil.so.1",
    "libresolv.so.2",
)
# It is not called `python`, so the task's own Python stays the one on PATH.
LAUNCH = """#!/bin/sh
top=${0%/bin/*}
exec "$top/lib/ld.so" --library-path "$top/lib" "$top/libexec/interpreter" -I -B -u -X utf8 "$@"
"""


def assemble(out: Path) -> None:
    stdlib, lib = Path(sysconfig.get_path("stdlib")), out / "lib"
    for folder in ("bin", "libexec"):
        (out / folder).mkdir(parents=True)
    python = Path(shutil.copy(sys.executable, out / "libexec/interpreter"))
    dynload = lib / stdlib.name / "lib-dynload"
    shutil.copytree(stdlib / "lib-dynload", dynload, ignore=shutil.ignore_patterns(*UNUSED_EXTENSIONS))
    system = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH"))
    for name in FOR_WHEELS:
        shutil.copy(system / name, lib)
    copy_libraries([python, *dynload.iterdir()], lib)

    sources = {
        str(source.relative_to(stdlib)): source.read_text()
        for source in stdlib.rglob("*.py")
        if source.exists() and source.relative_to(stdlib).parts[0] not in UNUSED_PACKAGES
    }
    sources["sitecustomize.py"] = (HERE / "sitecustomize.py").read_text()
    write_bytecode(lib / f"{stdlib.name.replace('.', '')}.zip", sources)
    (out / "bin/rollyard-python").write_text(LAUNCH)
    for path in [out, *out.rglob("*")]:
        path.chmod(0o755)


if __name__ == "__main__":
    assemble(Path(sys.argv[1]))
