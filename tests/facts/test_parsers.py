import gzip
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rttune.facts import attributes, cmdline, cpuinfo, isolation, kernel, tasks, vulnerabilities
from rttune.facts.base import Facts
from rttune.facts.cpuset import CpuSet, parse_list, parse_mask
from rttune.host.base import Malformed


@pytest.mark.parametrize(
    "parse",
    [
        parse_list,
        parse_mask,
        cmdline.parse_cmdline,
        lambda text: cmdline.parse_isolcpus(text, 7),
        cpuinfo.parse_cpuinfo,
        kernel.parse_config,
        tasks.parse_stat,
        attributes.parse_integer,
        attributes.parse_word,
        attributes.parse_boolean,
        vulnerabilities.parse_exposure,
    ],
)
@given(st.text() | st.text('019N-,:/ "=()'))
def test_any_text_gives_a_value_or_a_value_error(parse, text):
    with suppress(ValueError):
        assert parse(text) is not None


@given(st.sets(st.integers(0, 1023)).map(CpuSet))
def test_lists_and_masks_round_trip(cpus):
    assert parse_list(str(cpus)) == parse_mask(cpus.mask()) == cpus


def test_the_kernel_notations():
    assert parse_list("18-35").mask() == "f,fffc0000"
    assert parse_list("0-7:2/4") == {0, 1, 4, 5}
    assert parse_list("0" * 20 + "3") == {3}
    assert str(cmdline.parse_isolcpus("4-N", 15).cpus) == "4-15"


@given(st.text() | st.text(") R("))
def test_a_task_may_have_any_name(name):
    assert tasks.parse_stat(f"1 ({name}) S{' 0' * 49}").name == name


def test_half_a_configuration_is_malformed(box):
    text = "".join(f"CONFIG_A{n}=y\n" for n in range(999))
    box.write("/proc/config.gz", gzip.compress(text.encode())[:-99])
    with pytest.raises(Malformed):
        kernel.config(Facts(box.host()))


@pytest.mark.parametrize(("value", "cpus"), [('"3"', {"domain": {3}}), ('""3""', {})])
def test_isolcpus_loses_one_pair_of_quotes_as_in_the_kernel(box, value, cpus):
    box.boot_with(f"isolcpus={value}")
    assert isolation.isolcpus(Facts(box.host())) == cpus
