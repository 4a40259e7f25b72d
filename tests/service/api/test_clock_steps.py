"""A job's time limit is a duration, whatever happens to the system's clock."""

import time

import pytest

from fluxcrawl.service.state.clock_steps import StepCorrector
from tests.service.api.conftest import ApiHarness


@pytest.mark.parametrize("step_s", [3600, -3600])
def test_a_step_leaves_a_job_the_time_that_it_had(tmp_path, web, monkeypatch, step_s):
    with ApiHarness(tmp_path) as harness:
        url, real = web.site().url(), time.time
        earlier = harness.api.create(url, limits={"seconds": 600})
        corrector = StepCorrector(harness.coordinator)
        monkeypatch.setattr(time, "time", lambda: real() + step_s)
        later = harness.api.create(url, limits={"seconds": 600})
        harness.run(corrector())
        for job_id in (earlier, later):
            job = harness.run(harness.coordinator.job(job_id))
            assert job.ends_at - time.time() == pytest.approx(600, abs=60)
