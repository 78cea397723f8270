"""Cross-memory attach: used where it is allowed, and given up where it is not."""

import pytest

WAYS = {name: {"pml_tern_protocol": name} for name in ["get", "put", "split"]}
WAYS["ob1"] = {"pml": "ob1"}
NOTICE = "cross-memory attach is refused"


@pytest.mark.usefixtures("cma_allowed")
@pytest.mark.parametrize("way", WAYS)
def test_used_where_allowed(run, tern, way):
    outcome = run(tern, "cma", "exchange", mca=WAYS[way])
    assert outcome["cma_bytes"] > 20_000_000
    assert outcome["granted_calls"] > 0
    assert NOTICE not in outcome.output


@pytest.mark.usefixtures("cma_allowed")
@pytest.mark.parametrize(
    ("when", "who"), [("AT_START", "01"), ("AT_START", "1"), ("MIDWAY", "01"), ("MIDWAY", "0")]
)
@pytest.mark.parametrize("way", WAYS)
def test_refusal_costs_one_attempt_a_rank_and_one_notice(run, tern, way, when, who):
    """ompi#4948, ompi#14160, ucx#3545, mpich#7653"""
    outcome = run(tern, "cma", "exchange", mca=WAYS[way], env={f"REFUSE_{when}": who})
    assert 1 <= outcome["refused_calls"] <= len(who)
    assert outcome.output.count(NOTICE) == 1
    if when == "MIDWAY":
        assert outcome["granted_calls"] > 0


def test_refusal_under_sanitizers(run, sanitized):
    outcome = run(sanitized, "cma", "exchange", mca=WAYS["split"], env={"REFUSE_MIDWAY": "01"})
    assert outcome["refused_calls"] == 2


@pytest.mark.usefixtures("cma_allowed")
def test_switched_off_it_is_neither_tried_nor_mentioned(run, tern):
    mca = WAYS["split"] | {"btl_tern_shm_cma": "false"}
    outcome = run(tern, "cma", "exchange", mca=mca, env={"REFUSE_AT_START": "0"})
    assert outcome["refused_calls"] == outcome["granted_calls"] == 0
    assert NOTICE not in outcome.output


@pytest.mark.parametrize("pml", ["tern", "ob1"])
def test_odd_megabytes_without_single_copy(run, tern, pml):
    """ompi#6258"""
    outcome = run(tern, "traffic", "odd_megabytes", mca={"pml": pml, "btl_tern_shm_cma": "false"})
    assert outcome["cma_bytes"] == 0
