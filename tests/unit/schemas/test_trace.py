"""Trace headers, as W3C defines them."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from signoff.schemas.trace import MAX_STATE, trace_in

IDS = "4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"


@pytest.mark.parametrize(
    ("parents", "kept"),
    [
        ([f"00-{IDS}"], f"00-{IDS}"),
        ([f"01-{IDS}-more"], f"00-{IDS}"),
        ([f"00-{IDS}-more"], None),
        ([f"ff-{IDS}"], None),
        ([f"00-{IDS}\n"], None),
        ([f"00-{IDS.upper()}"], None),
        ([f"00-{'0' * 32}{IDS[32:]}"], None),
        ([f"00-{IDS[:33]}{'0' * 16}-01"], None),
        ([f"00-{IDS}"] * 2, None),
    ],
)
def test_traceparent_as_w3c_reads_it(parents, kept):
    assert trace_in(("traceparent", parent) for parent in parents) == (kept and {"traceparent": kept})


@given(st.lists(st.text("ab=, \r\n\0é", max_size=20) | st.just("k=" + "v" * 200)))
def test_tracestate_is_always_a_short_plain_header(values):
    state = trace_in([("traceparent", f"00-{IDS}"), *(("tracestate", each) for each in values)]).get("tracestate", "")
    assert len(state) <= MAX_STATE and re.fullmatch("[ -~]*", state) and state == state.strip()
