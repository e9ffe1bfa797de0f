"""Unpacks Debian's packages for another processor, or of another release, into a folder of their own."""

import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

DEBIAN_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def unpack_arm64(alternatives: tuple[str, ...], root: Path) -> None:
    """The first set of packages that apt offers, in a folder that qemu-user can take as its root."""
    _unpack(alternatives, root, {"APT::Architecture": "arm64", "APT::Architectures": "arm64"})


def unpack_unstable_jdk(release: int, root: Path) -> None:
    """A Java runtime of Debian unstable for x86-64, with a launcher that uses that release's C library."""
    _unpack_from("sid", f"openjdk-{release}-jre-headless libc6 libstdc++6 libgcc-s1 zlib1g", root)
    home, libraries = root / f"usr/lib/jvm/java-{release}-openjdk-amd64", root / "usr/lib/x86_64-linux-gnu"
    loader = ["--set-interpreter", f"{libraries}/ld-linux-x86-64.so.2"]
    search_path = ["--force-rpath", "--set-rpath", f"{home}/lib:{libraries}"]
    subprocess.run(["patchelf", *loader, *search_path, home / "bin/java"], check=True)


def unpack_bookworm_lldb(release: int, root: Path) -> None:
    """An LLDB of Debian 12, run by bin/lldb. Installing it would remove a newer LLDB's Python module."""
    own = f"lldb-{release} liblldb-{release} python3-lldb-{release} libllvm{release} libclang-cpp{release}"
    needed = "libpython3.11 libpython3.11-minimal libpython3.11-stdlib python3-six libicu72 libxml2 libz3-4"
    _unpack_from("bookworm", f"{own} {needed}", root)
    home = root / f"usr/lib/llvm-{release}"
    settings = {
        "LD_LIBRARY_PATH": root / "usr/lib/x86_64-linux-gnu",
        "LLDB_DEBUGSERVER_PATH": home / "bin/lldb-server",
        "PYTHONHOME": root / "usr",
        "PYTHONPATH": home / "lib/python3.11/dist-packages",
    }
    command = shlex.join(["env", *(f"{name}={path}" for name, path in settings.items()), f"{home}/bin/lldb"])
    launcher = root / "bin/lldb"
    launcher.parent.mkdir()
    launcher.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    launcher.chmod(0o755)


def _unpack_from(suite: str, packages: str, root: Path) -> None:
    query = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    mirror = subprocess.run(query, capture_output=True, text=True, check=True).stdout.split()[0]
    with tempfile.NamedTemporaryFile("w", suffix=".list") as sources:
        print(f"deb [signed-by={DEBIAN_KEYRING}] {mirror} {suite} main", file=sources, flush=True)
        _unpack((packages,), root, {"Dir::Etc::sourcelist": sources.name, "Dir::Etc::sourceparts": "-"})


def _unpack(alternatives: tuple[str, ...], root: Path, apt_settings: dict[str, str]) -> None:
    """The system's own package lists are left alone."""
    with tempfile.TemporaryDirectory() as temporary:
        work = Path(temporary)
        (work / "lists/partial").mkdir(parents=True)
        settings = {
            **apt_settings,
            "APT::Sandbox::User": "root",
            "Dir::State::lists": work / "lists",
            "Dir::State::status": os.devnull,
            "Dir::Cache": work,
        }
        apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in settings.items())]
        # Other repositories than Debian's may have nothing for arm64.
        subprocess.run([*apt, "update"], check=False)
        downloads = (
            subprocess.run([*apt, "download", *names.split()], cwd=work, check=False)
            for names in alternatives
        )
        if all(download.returncode for download in downloads):
            raise SystemExit(f"apt offers none of these: {'; '.join(alternatives)}")
        shutil.rmtree(root, ignore_errors=True)
        (root / "usr/lib").mkdir(parents=True)
        (root / "lib").symlink_to("usr/lib")
        for package in work.glob("*.deb"):
            files = subprocess.run(
                ["dpkg-deb", "--fsys-tarfile", package], capture_output=True, check=True
            ).stdout
            subprocess.run(["tar", "-x", "--keep-directory-symlink", "-C", root], input=files, check=True)
    for link in [path for path in root.rglob("*") if path.is_symlink() and path.readlink().is_absolute()]:
        target = os.path.relpath(root / link.readlink().relative_to("/"), link.parent)
        link.unlink()
        link.symlink_to(target)
