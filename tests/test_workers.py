"""The helper process for large events."""

import os
import resource

from gateway.workers import Worker


async def test_a_task_that_found_no_process_is_not_kept_for_later(tmp_path):
    worker, limits = Worker(), resource.getrlimit(resource.RLIMIT_NOFILE)
    try:
        for files in range(3, limits[0]):  # each step of a start fails in turn
            resource.setrlimit(resource.RLIMIT_NOFILE, (files, limits[1]))
            try:
                await worker.run(os.mkdir, tmp_path / str(files))
            except OSError:
                continue
            break
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        worker.close()
    assert files > 3
    assert [each.name for each in tmp_path.iterdir()] == [str(files)]
