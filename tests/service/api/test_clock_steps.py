"""A job's time limit is a duration, whatever happens to the system's clock."""

import time

import pytest

from fluxcrawl.service.state.clock_steps import StepCorrector
from tests.service.api.conftest import Desk


@pytest.mark.parametrize("step_s", [3600, -3600])
def test_a_step_leaves_a_job_the_time_that_it_had(tmp_path, web, monkeypatch, step_s):
    with Desk(tmp_path) as desk:
        url, real = web.site().url(), time.time
        earlier = desk.api.create(url, limits={"seconds": 600})
        corrector = StepCorrector(desk.coordinator)
        monkeypatch.setattr(time, "time", lambda: real() + step_s)
        later = desk.api.create(url, limits={"seconds": 600})
        desk.run(corrector())
        for job_id in (earlier, later):
            job = desk.run(desk.coordinator.job(job_id))
            assert job.ends_at - time.time() == pytest.approx(600, abs=60)
