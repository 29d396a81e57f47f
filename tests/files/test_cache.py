import hashlib
import os
import subprocess
import sys
import time

import pytest

from napari_slide2pixel.files import hashes
from napari_slide2pixel.files.cache import holding_cache, make_room, note_use, set_limit

MB = 10**6


def put(cache, name, age):
    (folder := cache / "features" / (40 * name)).mkdir(parents=True)
    (folder / "part").write_bytes(bytes(MB))
    os.utime(folder, (time.time() - age,) * 2)
    return folder


def kept(cache):
    return sorted(path.name[0] for path in (cache / "features").iterdir())


def test_what_was_used_longest_ago_goes_when_a_job_ends(empty_cache):
    old, *_ = (put(empty_cache, name, age) for name, age in (("a", 30), ("b", 20), ("c", 10)))
    set_limit(0.002)
    with holding_cache():
        note_use(old)
        assert kept(empty_cache) == ["a", "b", "c"]
    assert kept(empty_cache) == ["a", "c"]


def test_clearing_spares_a_running_job_but_not_a_killed_one(empty_cache, run):
    needed, _ = put(empty_cache, "a", 20), put(empty_cache, "b", 10)
    (empty_cache / "preferences.json").write_text("{}")
    job = (
        "import sys, pathlib; from napari_slide2pixel.files.cache import holding_cache, note_use\n"
        "with holding_cache(): note_use(pathlib.Path(sys.argv[1])); print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", job, needed], **pipes) as process:
        process.stdout.readline()
        status, printed = run("cache", "--clear")
        process.kill()
    assert (status, kept(empty_cache)) == (0, ["a"])
    assert "holds 1 MB of at most 50 GB" in printed
    assert (make_room(0), kept(empty_cache)) == (0, [])
    assert (empty_cache / "preferences.json").exists()


def test_a_users_own_files_in_the_caches_folders_stay(empty_cache):
    names = ("controls/12.svs", "features/table.csv", "tissue/liver/1.svs", "jobs/submit")
    for path in (own := [empty_cache / name for name in names]):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
    ours = put(empty_cache, "a", 10)
    assert make_room(0) == 0
    assert not ours.exists()
    assert all(path.exists() for path in own)


@pytest.mark.usefixtures("empty_cache")
def test_a_file_is_read_whole_once_and_any_change_is_caught(tmp_path, monkeypatch):
    (path := tmp_path / "slide").write_bytes(content := bytearray(4 * MB))
    time.sleep(0.05)
    whole, read = hashes.file_digest, []
    monkeypatch.setattr(hashes, "file_digest", lambda file: read.append(file) or whole(file))
    for _ in range(2):
        assert hashes.file_digests([path]) == [hashlib.sha256(content).hexdigest()]
    assert len(read) == 1
    before, content[123_456] = path.stat(), 1
    path.write_bytes(content)
    if os.name != "nt":  # there, a change that puts the time back must touch a sampled piece
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert hashes.file_digests([path]) == [hashlib.sha256(content).hexdigest()]


@pytest.mark.parametrize("command", ["score", "train", "evaluate"])
def test_a_missing_file_is_reported_before_the_library_loads(command, tmp_path):
    program = (
        "import atexit, sys; from napari_slide2pixel.cli.app import main\n"
        "atexit.register(lambda: print(sorted({'torch', 'pandas'} & {*sys.modules}))); main()"
    )
    model = [] if command == "train" else ["--model", tmp_path]
    arguments = [command, tmp_path / "gone.csv", "-o", tmp_path / "out", *model]
    done = subprocess.run(
        [sys.executable, "-c", program, *arguments], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout.strip()) == (1, "[]")
    assert "gone.csv does not exist" in done.stderr
