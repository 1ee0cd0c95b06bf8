import threading
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import COUNTER, serving

from envfarm import EnvfarmError, Farmer
from envfarm.net import farmlist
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


@pytest.mark.parametrize(
    "text",
    [
        "host,cores,notes\na1,8,fast\nb1,4,\nTotal,12,",
        "host,cores,notes\na1,8,fast, and new # since May\nb1,4\n,,spare\nTotal",
        'Notes;Host Name;CPU cores\n"rack #3; top\nshelf";a1;8\nBob\'s;b1;4\nGrand total;;12',
        "Our lab machines\n\nName,IP address,Slots\nbig,a1,8\nsmall,b1,4",
        "HOST  CORES  NOTES\na1    8      fast, new\nb1    4\nTOTAL: 12",
        "| Server | Cores | OS |\n|---|---|---|\n| a1 | 8 | Debian 12 |\n| b1 | 4 | |",
        "[servers]\na1 8\nb1 4\ntotal 12",
        "host,cores\na1,8\ncores,host\n4,b1",
        "Host,# of cores,Owner\na1,8,ann\nb1,4,bob",
        ",host,cores\n0,a1,8.0\n1,b1,4.0",
        "a1,8,b1,4",
    ],
)
def test_headings_notes_and_totals_are_never_hosts(tmp_path, text):
    assert read(tmp_path, text) == [("a1:20099", 8), ("b1:20099", 4)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Rechner,Kerne\na1,8", "line 1: this may be a heading or a host"),
        ("server\na1", "line 1: this may be a heading or a host"),
        ("Inventory\nhost,cores\na1,8", "line 1: this is above the heading"),
        ("a1,8\nb1,4,rack2", "line 2: 'rack2' may be a host or a note"),
        ("10.0.0.1,fast", "line 1: 'fast' may be a host or a note"),
        ("host,cores,notes\na1,8,\n,8,", "line 3: the host is missing"),
        ("host,notes,cores\na1,new, fast,8", "line 2: there are more cells than columns"),
        ('host,notes\na1,"fast\nb1,slow', "line 2: a quotation mark is never closed"),
    ],
)
def test_what_may_or_may_not_be_a_host_is_asked_about(tmp_path, text, message):
    with pytest.raises(EnvfarmError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize(
    ("text", "hosts"),
    [
        ("server", ["server"]),
        ("server 8\nnode\ntotal:20099", ["server", "node", "total"]),
        ("host-a, host-b\nhost.name", ["host-a", "host-b", "host.name"]),
    ],
)
def test_a_host_may_have_the_name_of_a_column(tmp_path, text, hosts):
    assert [farm.removesuffix(":20099") for farm, _ in read(tmp_path, text)] == hosts


def test_a_list_caught_while_it_is_written_dismisses_no_farm(tmp_path, monkeypatch):
    (listed := tmp_path / "farms.txt").write_text("a1\nb1\n")
    farms = FarmList(listed)
    both = farms.entries()
    listed.write_text("")
    assert (farms.entries(), farms.trouble) == (both, "")
    listed.write_text("oops, a typo here")
    assert farms.entries() == both

    monkeypatch.setattr(farmlist, "SETTLE_SECONDS", 1)
    listed.write_text("a1\nb")
    threading.Timer(0.1, listed.write_text, ["a1\nb1\n"]).start()
    assert farms.entries() == both


def test_a_list_that_stays_short_or_empty_is_believed(tmp_path, monkeypatch):
    monkeypatch.setattr(farmlist, "EMPTY_SECONDS", 0.05)
    (listed := tmp_path / "farms.txt").write_text("a1\nb1\n")
    farms = FarmList(listed)
    listed.write_text("a1\n")
    assert list(farms.entries()) == [Address("a1", 20099)]
    listed.write_text("")
    assert farms.entries()
    time.sleep(0.05)
    assert not farms.entries()
