import hmac

import pytest

from signoff.schemas.signing import OUR_SIGNATURE, BadSignature, Signer, UnknownKey, sign_proposal

OLD, NEW = "o" * 32, "n" * 32
PLACE = {"deployment": "prod", "topic": "approved-actions", "partition": 1}


def headers(signer, key=b"k", value=b"v", state=b"s"):
    return [(OUR_SIGNATURE, signer.sign(key, value, state))]


@pytest.mark.parametrize("key", [NEW, "é" * 100])
def test_each_signature_is_the_standard_librarys_hmac_of_its_own_value(key):
    signer = Signer([key], **PLACE)
    for value in (b"first", b"second"):
        signed = b"prod approved-actions 1 1 1 0 ks" + value
        assert signer.sign(b"k", value, b"s").split()[2].decode() == hmac.digest(key.encode(), signed, "sha256").hex()
        assert sign_proposal(key, value).decode() == hmac.digest(key.encode(), value, "sha256").hex()


def test_a_ring_signs_with_its_newest_key_and_reads_them_all():
    before, after = Signer([OLD], **PLACE), Signer([NEW, OLD], **PLACE)
    assert after.verify(b"k", b"v", headers(before)) == b"s"
    with pytest.raises(UnknownKey):
        before.verify(b"k", b"v", headers(after))


@pytest.mark.parametrize("elsewhere", [{"deployment": "staging"}, {"topic": "decisions"}, {"partition": 0}])
def test_a_record_cannot_be_moved(elsewhere):
    with pytest.raises(BadSignature):
        Signer([NEW], **PLACE | elsewhere).verify(b"k", b"v", headers(Signer([NEW], **PLACE)))


@pytest.mark.parametrize(("key", "value"), [(b"K", b"v"), (b"k", b"V"), (b"ks", b"v"), (b"k", None), (None, b"v")])
def test_a_record_cannot_be_changed(key, value):
    signer = Signer([NEW], **PLACE)
    with pytest.raises(BadSignature):
        signer.verify(key, value, headers(signer))


@pytest.mark.parametrize(
    "change", [lambda s: s + b"x", lambda s: s[:-2], lambda s: b"", lambda s: None, lambda s: b"1 \xff \xff "]
)
def test_nor_can_its_header(change):
    signer = Signer([NEW], **PLACE)
    with pytest.raises(BadSignature):
        signer.verify(b"k", b"v", [(OUR_SIGNATURE, change(signer.sign(b"k", b"v", b"s")))])
