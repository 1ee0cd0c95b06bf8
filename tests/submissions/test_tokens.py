import pytest

from competitor import CompetitorError
from submissions.tokens import own_token, teams


@pytest.fixture
def file(tmp_path):
    def write(text):
        (tmp_path / "file").write_bytes(text.encode())
        return tmp_path / "file"

    return write


@pytest.mark.parametrize(
    "text",
    [
        "Red Team,aB1\nblue,c2",
        "\ufeffTeam,Token\r\n\r\nRed Team , aB1\r\n,\r\n# late entry\r\nblue,c2,\r\n",
        'Spring class\n\nTOKEN;notes;TEAM\n"aB1";"one; two";"Red Team"\nc2;;blue\n',
        "Red Team\taB1\nblue\tc2\n",
    ],
)
def test_a_list_of_teams_reads_the_same_however_it_was_saved(file, text):
    assert teams(file(text)) == {"aB1": "Red Team", "c2": "blue"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("red,hush\nblue,hush", "line 2: another team"),
        ("red,x\nhush", "line 2: write `team,token`"),
        ("red,hush hush", "line 1"),
        ("red,hush,more", "line 1"),
        ("team,token\n", "names no team"),
        ("hush" * 300_000, "over 1 MB"),
    ],
    ids=lambda text: text[:20],
)
def test_a_wrong_list_is_refused_without_quoting_a_token(file, text, message):
    with pytest.raises(CompetitorError, match=message) as caught:
        teams(file(text))
    assert "hush" not in str(caught.value).rpartition("/file")[2]


def test_a_token_comes_from_the_file_or_else_the_environment(file, monkeypatch):
    assert own_token(None, "OSIM_TOKEN") is None
    monkeypatch.setenv("OSIM_TOKEN", " other\n")
    assert own_token(None, "OSIM_TOKEN") == "other"
    assert own_token(file("\ufeff\r\n aB1 \r\n\r\n"), "OSIM_TOKEN") == "aB1"
    for text in ("", "a\nb", "a b"):
        with pytest.raises(CompetitorError, match="one token and nothing else"):
            own_token(file(text), "OSIM_TOKEN")


def test_a_token_given_in_place_of_its_file_is_not_printed():
    with pytest.raises(CompetitorError, match="Cannot read the token file") as caught:
        own_token("hush-hush", "OSIM_TOKEN")
    assert "hush" not in str(caught.value)


@pytest.mark.parametrize(
    "text",
    [
        "name,token\nred,aB1\nblue,c2",
        "Team Name;API Key\nred;aB1\nblue;c2",
        "access_token,group\naB1,red\nc2,blue",
        "Mannschaft,Token\nred,aB1\nblue,c2",
        "ID,Name,E-mail,Password (keep safe)\n1,red,,aB1\n2,blue,b@c.d,c2\nTotal,,,2",
        "team,token\n----,-----\nred,aB1\nteam,token\nblue,c2\nTotal,2",
    ],
)
def test_a_heading_or_a_total_is_never_a_team(file, text):
    assert teams(file(text)) == {"aB1": "red", "c2": "blue"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Equipe,Jeton\nred,aB1", "line 1 may be a heading or a team"),
        ("# 2026\nteam,jeton\nred,apple", "line 2 may be a heading or a team"),
        ("red,aB1\nblue,token", "line 1 is above the heading on line 2"),
        ("name,token", "names no team"),
    ],
)
def test_a_row_that_may_be_a_heading_lets_nobody_in(file, text, message):
    with pytest.raises(CompetitorError, match=message):
        teams(file(text))


def test_tokens_that_are_all_plain_words_need_no_heading(file):
    assert teams(file("red,apple\nblue,pear")) == {"apple": "red", "pear": "blue"}
