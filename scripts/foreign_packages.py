"""Unpacks Debian's arm64 packages into a folder that qemu-user can take as its root."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path


def unpack_arm64(alternatives: tuple[str, ...], root: Path) -> None:
    """The first set of packages that apt offers. The system's own package lists are left alone."""
    with tempfile.TemporaryDirectory() as temporary:
        work = Path(temporary)
        (work / "lists/partial").mkdir(parents=True)
        settings = {
            "APT::Architecture": "arm64",
            "APT::Architectures": "arm64",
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
            raise SystemExit(f"apt offers none of these for arm64: {'; '.join(alternatives)}")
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
