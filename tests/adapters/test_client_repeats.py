import pytest

from signoff import Unavailable, exchanges

STORED = exchanges.Response(504, b'{"detail": "stored"}')


def test_a_stored_proposal_is_sent_again_only_if_it_has_a_key():
    keyed, keyless = (exchanges.propose(body, 0, 60) for body in (b'{"idempotency_key": "k"}', b'{"type": "look"}'))
    first, _ = next(keyed), next(keyless)
    keyed.send(STORED)
    assert next(keyed) == first
    with pytest.raises(Unavailable, match="stored"):
        keyless.send(STORED)
