"""Sets the system's time as the command's processes see it, and leaves the machine's alone."""

import os

_SITECUSTOMIZE = """\
import os, sys, time
_real = time.time
def _stepped():
    # gRPC hands its deadlines to C code, which reads the real clock.
    if sys._getframe(1).f_globals.get("__name__", "").startswith("grpc"):
        return _real()
    return _real() + float(os.readlink({link!r}))
time.time = _stepped
time.time_ns = lambda: int(time.time() * 1e9)
"""


class SteppedClock:
    """Give `env` to the processes that are to see the steps."""

    def __init__(self, directory):
        directory.mkdir()
        self._link = directory / "offset"
        self.set(0)
        (directory / "sitecustomize.py").write_text(_SITECUSTOMIZE.format(link=str(self._link)))
        path = os.pathsep.join(filter(None, [str(directory), os.environ.get("PYTHONPATH")]))
        self.env = os.environ | {"PYTHONPATH": path}

    def set(self, offset_s):
        draft = self._link.with_suffix(".new")
        draft.symlink_to(str(offset_s))
        draft.replace(self._link)
