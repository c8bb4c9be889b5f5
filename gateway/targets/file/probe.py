"""Whether the file can be written, found without touching it."""

import asyncio
import os
import shutil
from pathlib import Path

from gateway.clients.failures import Stage
from gateway.targets.base import Adapter, Finding
from gateway.targets.file.config import FileTarget
from gateway.targets.file.disk import NEARLY_FULL, room_in


async def probe(target: FileTarget, adapter: Adapter) -> Finding:
    return await asyncio.to_thread(_probe_file, target)


def _probe_file(target: FileTarget) -> Finding:
    path = Path(os.path.realpath(target.path))
    try:
        if path.exists() and not path.is_file():
            return Finding.failed(Stage.PATH, f"{path} is not a regular file")
        if path.exists() and not os.access(path, os.R_OK | os.W_OK):
            return Finding.failed(Stage.PATH, f"no permission to write to {path}")
        directory = next(each for each in path.parents if each.exists())
        if not directory.is_dir():
            return Finding.failed(Stage.PATH, f"{directory} is not a directory")
        if not os.access(directory, os.W_OK | os.X_OK):
            return Finding.failed(Stage.PATH, f"cannot create files in {directory}")
        if not target.max_files and not room_in(directory):
            return Finding.failed(Stage.PATH, f"cannot write to {directory}: {NEARLY_FULL}")
        free = shutil.disk_usage(directory).free
    except OSError as error:
        return Finding.failed(Stage.PATH, f"cannot use {path}: {error.strerror}")
    if free == 0:
        return Finding.failed(Stage.PATH, f"the disk that holds {directory} is full")
    return Finding.passed(f"writable, with {free // 2**20:,} MiB free")
