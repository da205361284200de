import os

import pytest

from rollyard.runner.usage import Memory, bytes_written

GIB = 1 << 30
V2 = {
    "memory.max": f"{10 * GIB}\n",
    "memory.current": f"{9 * GIB}\n",
    "memory.stat": f"anon {GIB}\nfile {8 * GIB}\nshmem {3 * GIB}\n",
}
V1 = {"memory/memory.limit_in_bytes": "1000\n", "memory/memory.oom_control": "under_oom 0\noom_kill 2\n"}


def cgroup(folder, files):
    (folder / "memory").mkdir(exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text)
    return Memory(str(folder))


@pytest.mark.parametrize(
    ("files", "kills", "reached"),
    [
        (V2 | {"memory.events": "max 9\noom 4\noom_kill 3\n"}, 3, True),
        (V2 | {"memory.events": "max 9\noom 0\noom_kill 1\n"}, 1, False),
        (V1 | {"memory/memory.max_usage_in_bytes": "1000\n"}, 2, True),
        (V1 | {"memory/memory.max_usage_in_bytes": "400\n"}, 2, False),
        ({}, 0, False),
    ],
)
def test_a_kill_is_told_from_the_containers_own_limit(tmp_path, files, kills, reached):
    assert cgroup(tmp_path, files).kills() == {"oom_kills": kills, "reached_limit": reached}


def test_a_sample_leaves_out_the_cache_but_not_shared_memory(tmp_path):
    assert cgroup(tmp_path, V2 | {"memory.events": ""}).sample() == 40


def test_without_a_limit_nothing_is_sampled(tmp_path):
    memory = cgroup(tmp_path, V2 | {"memory.events": "", "memory.max": "max\n"})
    assert (memory.pause(), memory.sample()) == (None, None)


def test_what_a_child_wrote_is_counted_after_it_has_ended(request):
    path, before = request.config.cache.mkdir("written") / str(os.getpid()), bytes_written()
    os.system(f"head -c 3M /dev/zero > '{path}'; rm '{path}'")
    assert bytes_written() - before >= 3 << 20
