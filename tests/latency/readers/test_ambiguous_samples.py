import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rttune.errors import RttuneError
from tests.latency.readers.reading import read, refusal

US = {"unit": "us"}


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("n;lat_us\n1;950\n2;1.250\n", {}, "line 3: '1.250' may have a decimal point or a"),
        ("lat_ns\n8.250\n97.125\n", {}, "--decimal point or --decimal comma"),
        ("n;lat_ns\n1;8,250\n2;97,125\n", {}, "decimal comma or a thousands"),
        ("n,latency_us,worst\n1,5,90\n", {}, "2 (latency_us), 3 (worst). Pass --column"),
        ("n,response_time_us,jitter_us\n1,90,5\n", {}, "several columns"),
        ("n,cycle_time_us,jitter_us\n1,90,5\n", {}, "several columns"),
        ("n,mean_latency_us\n1,5\n", {}, "hides the worst"),
        ("avg_us\n5\n6\n", {}, "--column 1"),
        ("job,lat_us\na,>500\nb,5\nc,6\n", US, "line 2: '>500' is not a number"),
        ("job,lat_us\na,gone\nb,5\nc,6\n", US, "line 2: 'gone'"),
        ("job,value\na,gone\na,5\na,6\n", US, "line 2: 'gone'"),
        ("Latency [us]\ngone\n5\n6\n", US, "line 2: 'gone'"),
        ("timeout\n5\n6\n", US, "line 1: 'timeout'"),
        ("> 500 us\n5\n6\n", US, "line 1"),
        ("n,lat_us\n1,5\n2,gone\n3,gone\n", US, "line 3: 'gone'"),
        ("n,lat_us\n1,gone\n2,gone\n", US, "line 2: 'gone'"),
        ("# lat_ns\n5\n# lat_us\n6\n", {}, "line 3: '# lat_us' changes the unit from ns to us"),
        ("5\n// unit: ms\n6\n", US, "from us to ms"),
        ("# lat_us,n\n5,1\n# lat_ms,n\n6,2\n", {}, "from us to ms"),
        ("# n,lat_us\n1,5\n# lat_us,n\n600,2\n", {}, "another order"),
        ("n,lat_us\n1,5\n2,7\nSum,12\n", {}, "line 4: 'Sum,12' sums up other rows"),
        ("n,job,lat_us\n1,a,5\n2,a,7\n,Average,6\n", {}, "line 4"),
        ("lat_us,note\n5,\n7,\n12,total\n", {}, "line 4"),
    ],
)
def test_an_ambiguous_file_gets_a_question(text, options, message):
    assert message in refusal(text, **options)


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("n;lat_us\n1;950\n2;1.250\n", {"decimal": "comma"}, (1250, "lat_us", "us")),
        ("n;lat_us\n1;1\n2;1.250\n", {"decimal": "point"}, (1.25, "lat_us", "us")),
        ("n;lat_us\n1;1,125\n2;1,250\n", {}, (1.25, "lat_us", "us")),
        ("1,12\n2,15\n3,11\n", {"decimal": "comma", "unit": "ms"}, (3110, "1", "ms")),
        ("time_s,temp,period_us,lat_ns\n1,40,1000,5000\n", {}, (5, "lat_ns", "ns")),
        ("n,mean_latency_us\n1,5\n", {"column": "2"}, (5, "mean_latency_us", "us")),
        ("5 us\n2 ms\n", {}, (2000, "1", "us, ms")),
        ("unit,latency\nus,5\nms,2\n", US, (2000, "latency", "us, ms")),
        ("# lat_us\n5\n# period 1 ms\n# lat_us\n6\n", {}, (6, "lat_us", "us")),
    ],
)
def test_the_column_and_unit_that_were_read_are_given(text, options, expected):
    run = read(text, **options)
    assert (run.max_us, run.column, run.unit) == expected


LAYOUTS = [
    ("", "{value}"),
    ("Latency [us]\n", "{value}"),
    ("# lat_us\n", "{value}"),
    ("n,lat_us\n", "{n},{value}"),
    ("job,value\n", "axis,{value}"),
    ("n\tlatency\n", "{n}\t{value}"),
    ("n;Latenz_us\n", "{n};{value}"),
    ("", "axis {value}"),
]
BUDGET_US = 100
NO_NUMBERS = [">1000", "1000+", "timeout", "overflow", "inf", "nan"]


def passes(layout, values):
    header, row = layout
    if ";" in row:
        values = [f"{v:,}".replace(",", ".") if isinstance(v, int) else v for v in values]
    text = header + "\n".join(row.format(n=n, value=v) for n, v in enumerate(values, 1))
    try:
        return read(text, **US).max_us <= BUDGET_US
    except RttuneError:
        return False


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.sampled_from(LAYOUTS), st.lists(st.integers(0, 130), min_size=1, max_size=6), st.data())
def test_a_worse_sample_never_turns_a_fail_into_a_pass(layout, values, data):
    assert passes(layout, values) == (max(values) <= BUDGET_US)
    for index in data.draw(st.sets(st.sampled_from(range(len(values))), min_size=1)):
        worse = st.integers(max(values[index], BUDGET_US + 1), 10**7) | st.sampled_from(NO_NUMBERS)
        values = [*values[:index], data.draw(worse), *values[index + 1 :]]
        assert not passes(layout, values)
