from datetime import timedelta

import pytest

from tailrace import TailraceError
from tailrace.core.workspace.home import Workspace
from tailrace.core.workspace.lateness import check_data_arrives, late_days


def ago(lab, days):
    return (Workspace(lab.home).today() - timedelta(days=days)).isoformat()


def test_only_recent_days_that_are_missing_or_stale_are_late(lab):
    for days in range(5):
        lab.land(ago(lab, days), a="x\n")
    lab.run(ago(lab, 1))
    lab.run(ago(lab, 2))
    lab.land(ago(lab, 2), b="late\n")

    late = list(late_days(Workspace(lab.home)))

    assert [day.partition for day in late] == [ago(lab, 3), ago(lab, 2)]
    assert list(late_days(Workspace(lab.home))) == late


def test_a_day_that_goes_stale_again_gets_another_token(lab):
    day = ago(lab, 1)
    lab.land(day, a="first\n")
    tokens = []
    for text in ("second\n", "and third\n"):
        lab.run(day)
        lab.land(day, a=text)
        tokens += [late.token for late in late_days(Workspace(lab.home))]

    assert len(set(tokens)) == 2


def test_a_pipeline_with_no_data_for_too_long_raises_the_alarm(lab):
    lab.land(ago(lab, 3), a="x\n")
    lab.land(ago(lab, 1))
    lab.configure("max_days_without_data: {lines: 2}")
    check_data_arrives(Workspace(lab.home))
    lab.configure("max_days_without_data: {lines: 1, pods: 9}")

    with pytest.raises(TailraceError, match=rf"(?s)no data since {ago(lab, 3)}.*pods has never had"):
        check_data_arrives(Workspace(lab.home))
