import pytest

from benchmarks import scale_out


@pytest.mark.timeout(900)
@pytest.mark.long
def test_a_fleet_loses_and_doubles_nothing_while_its_processes_are_killed(tmp_path):
    victims = ["gateway-1", "worker-1", scale_out.FLUSH, "scoring-1", "postgresql", "redis"]
    outcome = scale_out.run(tmp_path, series=12, victims=victims)
    assert (outcome["equal_to_one_machine"], outcome["lost"], outcome["doubled"]) == (12, 0, 0), outcome
    assert outcome["quarantined"] == outcome["died_unbidden"] == []
