from tests.support.interface import current, recorded


def test_names_and_signatures_are_as_recorded():
    assert current("recordio.integrations.torch") == recorded("recordio.integrations.torch")
