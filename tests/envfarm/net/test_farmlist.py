import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import COUNTER, serving

from envfarm import EnvfarmError, Farmer
from envfarm.net.address import Address
from envfarm.net.farmlist import FarmList, resolve


def read(folder, text, encoding="utf-8"):
    (folder / "farms").write_bytes(text.encode(encoding))
    return [(str(e.address), e.capacity) for e in FarmList(folder / "farms").entries().values()]


def test_a_farm_list_reads_as_people_save_it(tmp_path):
    text = "\ufeff# lab\r\nBox-1\r\n\r\n box-2:7 # fast\r\n[::1]:8\r\n::1\r\nbox-1;\r\na, b\r\n"
    (tmp_path / "farms").write_text(text, newline="")
    found = [str(farm) for farm in resolve(tmp_path / "farms")]
    assert found == ["box-1:20099", "box-2:7", "[::1]:8", "[::1]:20099", "a:20099", "b:20099"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        "box:2000 8",
        "Me@BOX 2000 8  # café",
        "box\t2000\t8",
        '"box";"2000";"8"',
        "box port = 2000 slots=8",
        "Capacity,Host,Port\r8,box,2000\r,,\r",
        "box:2000\nbox:2000,,8",
        "Machine,Cores\nbox:2000,8",
        "hostname\nbox:2000 8",
    ],
)
def test_a_port_and_a_capacity_read_alike_in_every_spelling(tmp_path, text, encoding):
    assert read(tmp_path, text, encoding) == [("box:2000", 8)]


@given(
    st.ip_addresses() | st.from_regex(r"[a-z][a-z0-9.-]{0,9}", fullmatch=True),
    st.integers(1, 65535),
    st.none() | st.integers(1, 512),
    st.sampled_from([" ", "\t", ",", "; "]),
)
def test_what_is_written_is_what_is_read(tmp_path_factory, host, port, capacity, gap):
    farm = str(Address(str(host), port))
    found = read(tmp_path_factory.getbasetemp(), f"{farm}{gap}{capacity or ''}\n")
    assert found == [(farm, capacity)]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("box:port", "is not a farm's address"),
        ("box:70000", "is not a farm's address"),
        ("http://box", "is not a farm's address"),
        ("-oProxyCommand", "is not a farm's address"),
        ("box eight", "neither a capacity"),
        ("box 0", "neither a capacity"),
        ("box 600", "neither a capacity"),
        ("box 4 8", "not understood"),
        ("box:2000 3000", "has a port already"),
        ("good 2", "capacities 1 and 2"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, message):
    with pytest.raises(EnvfarmError, match=f"line 2: .*{message}"):
        read(tmp_path, f"good 1\n{line}\n")


def test_a_missing_list_is_not_taken_for_a_host():
    with pytest.raises(EnvfarmError, match="Cannot read the farm list"):
        resolve("no-such-farms.txt")


def test_a_farmer_follows_its_list_and_keeps_the_last_good_one(tmp_path):
    listed = tmp_path / "farms.txt"
    with serving(COUNTER, capacity=2) as farm:
        listed.write_text(f"{farm.address} 1")
        farmer = Farmer(listed)
        first = farmer.acq_env()
        assert first
        assert not farmer.acq_env()
        listed.write_text(f"{farm.address} 2")
        assert farmer.acq_env()
        listed.write_text("half a li")
        assert [str(address) for address in farmer.addresses] == [farm.address]
        assert "line 1" in farmer.farms.trouble
