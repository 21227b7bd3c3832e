"""Check that the pins in constraints.txt can be installed on each system, from wheels. It reads only metadata."""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
SYSTEMS = {"Linux": "x86_64-manylinux_2_28", "macOS": "aarch64-apple-darwin", "Windows": "x86_64-pc-windows-msvc"}
PYTHONS = ("3.11.4", "3.13")
# Norse is plain Python. Tonic requires expelliarmus, which lacks wheels for Arm and from Python 3.12 on.
FROM_SOURCE = ("norse", "expelliarmus")
OLDEST_MACOS = "15.0"  # for Faery


def index_of_pip() -> dict[str, str]:
    """Return pip's index and certificates as variables for uv, which does not read pip's settings."""
    listed = subprocess.check_output([sys.executable, "-m", "pip", "config", "list"], text=True)
    settings = dict(re.findall(r"(?m)^(.+?)='(.*)'$", listed))
    return {
        variable: settings[f"{section}.{key}"]
        for section in ("global", "install", ":env:")  # the last one wins, as in pip
        for key, variable in (("index-url", "UV_DEFAULT_INDEX"), ("cert", "SSL_CERT_FILE"))
        if f"{section}.{key}" in settings
    }


def main() -> int:
    """Run every dry run, and return 1 if any of them fails."""
    constraints = Path(sys.argv[1]).absolute() if sys.argv[1:] else ROOT / "constraints.txt"
    # `==` would also take a CPU build. `===` takes only PyPI's, which on Linux requires a Triton of its own.
    torch = re.findall(r"(?m)^torch==\S+", constraints.read_text(encoding="utf-8"))[0].replace("==", "===")
    command = [sys.executable, "-m", "uv", "pip", "compile", "--quiet", "--constraint", str(constraints)]
    command += ["-", "pyproject.toml", "benchmarks/requirements.txt", "--extra=dev", "--only-binary=:all:"]
    command += [f"--no-binary={name}" for name in FROM_SOURCE]
    command += ["--no-python-downloads", f"--python={sys.executable}"]  # or uv would fetch each Python
    environment = {**index_of_pip(), **os.environ, "MACOSX_DEPLOYMENT_TARGET": OLDEST_MACOS}
    failed = False
    for system, platform in SYSTEMS.items():
        for python in PYTHONS:
            target = [f"--python-platform={platform}", f"--python-version={python}"]
            status = subprocess.run(
                command + target, input=torch.encode(), stdout=subprocess.DEVNULL, cwd=ROOT, env=environment
            ).returncode
            print(f"{system}, Python {python}, {torch}: {'FAILED' if status else 'resolves'}", flush=True)
            failed |= status != 0
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
