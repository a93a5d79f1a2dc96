"""The compile cache's traps. Each test runs a tiny package of its own in fresh processes."""

import os
import subprocess
import sys

import pytest

HELPER = """
from plainlearn.core.kernels import kernel

@kernel(inline=True)
def factor():
    return {}
"""
MAIN = """
from plainlearn.core.kernels import kernel
from helper import factor

@kernel
def scale(x):
    return factor() * x
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "family").mkdir()
    (tmp_path / "family/helper.py").write_text(HELPER.format(2))
    (tmp_path / "family/main.py").write_text(MAIN)
    return tmp_path / "family"


def start(folder, code, **settings):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("NUMBA_")}
    return subprocess.Popen(
        [sys.executable, "-B", "-c", f"from main import scale\n{code}"],
        cwd=folder,
        env=inherited | settings,
        stdout=subprocess.PIPE,
        text=True,
    )


def output(folder, code, **settings):
    return start(folder, code, **settings).communicate()[0].split()


def test_compiles_once_and_again_after_an_edit_to_a_helper_in_another_file(folder):
    code = """
from plainlearn.core.kernels import on_first_compile
with on_first_compile(lambda: print("compiling")):
    print(scale(10))
"""
    assert output(folder, code) == ["compiling", "20"]
    assert output(folder, code) == ["20"]
    (folder / "helper.py").write_text(HELPER.format(3))
    assert output(folder, code) == ["compiling", "30"]
    assert len(list(folder.glob("__pycache__/main.scale*.nbi"))) == 1  # the outdated one is gone


def test_processes_that_compile_different_signatures_at_once_leave_a_sound_cache(folder):
    racers = [start(folder, f"print(scale({x}))") for x in ("1", "0.25", "1j")]
    assert [racer.communicate()[0].strip() for racer in racers] == ["2", "0.5", "2j"]
    code = "print(scale(1), scale(0.25), scale(1j), sum(scale.stats.cache_hits.values()))"
    assert output(folder, code) == ["2", "0.5", "2j", "3"]


def test_runs_with_no_writable_folder(folder):
    # A file where a folder is needed stops even root from writing.
    (folder / "__pycache__").write_text("")
    blocked = str(folder / "__pycache__" / "home")
    code = "print(scale(4), scale.stats.cache_path)"
    assert output(folder, code, HOME=blocked, XDG_CACHE_HOME=blocked) == ["8", "None"]


@pytest.mark.skipif(sys.platform == "win32", reason="limits the size of files")
def test_runs_when_the_cache_cannot_be_written_or_locked(folder):
    code = """
import os, resource
resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))  # room for the index, but not the code
print(scale(4), any("scale" in name for name in os.listdir("__pycache__")))
os.rename("__pycache__", "moved")
open("__pycache__", "w").close()
print(scale(0.25))
"""
    assert output(folder, code) == ["8", "False", "0.5"]


def test_kernels_are_plain_functions_when_the_compiler_is_off(folder):
    code = "print(type(scale).__name__, scale(4))"
    assert output(folder, code, NUMBA_DISABLE_JIT="1") == ["function", "8"]


@pytest.mark.skipif(sys.platform == "win32", reason="sends a signal")
def test_ctrl_c_during_a_compile_is_heard_and_does_not_disturb_the_compiler(folder):
    code = """
import signal, threading
from plainlearn.core.kernels import on_first_compile
signal.signal(signal.SIGINT, signal.default_int_handler)
heard = threading.Event()

def interrupt():
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    print(heard.wait(60))

try:
    with on_first_compile(interrupt):
        scale(10)
except KeyboardInterrupt:
    heard.set()
print(scale(10))
"""
    assert output(folder, code) == ["True", "20"]


def test_kernels_and_threads_work_while_python_exits(folder):
    code = """
import atexit
from plainlearn.core.threads import map_items, threads
threads(2)
atexit.register(lambda: print(scale(4), *map_items(scale, [1, 2])))
"""
    assert output(folder, code) == ["8", "2", "4"]
