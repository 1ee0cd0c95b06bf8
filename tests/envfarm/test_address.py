import pytest

from envfarm import EnvfarmError
from envfarm.address import resolve


def test_a_farm_list_reads_as_people_save_it(tmp_path):
    text = "\ufeff# lab\r\nBox-1\r\n\r\n box-2:7 # fast\r\n[::1]:8\r\n::1\r\nbox-1;\r\n"
    (tmp_path / "farms").write_text(text, newline="")
    found = [str(farm) for farm in resolve(tmp_path / "farms")]
    assert found == ["box-1:20099", "box-2:7", "[::1]:8", "[::1]:20099"]


@pytest.mark.parametrize("line", ["box:port", "box:70000", "box 8", "box,8", "http://box"])
def test_a_bad_line_is_named(tmp_path, line):
    (tmp_path / "farms").write_text(f"good\n{line}\n")
    with pytest.raises(EnvfarmError, match=r"line 2: .* is not a farm's address"):
        resolve(tmp_path / "farms")


def test_a_missing_list_is_not_taken_for_a_host():
    with pytest.raises(EnvfarmError, match="Cannot read the farm list"):
        resolve("no-such-farms.txt")
