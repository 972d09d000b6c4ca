"""Links in a folder of recordings."""

import pytest

from amr_core.audio.folders import recordings_in


@pytest.fixture
def root(tmp_path):
    for name in ("root/real/a.wav", "root/.hidden/c.wav", "drive/deep/b.wav", "private.wav"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("sound")
    links = {
        "root/alias": "root/real",
        "root/drive": "drive",
        "root/file.wav": "private.wav",
        "root/shown": "root/.hidden",
        "root/up": ".",
        "drive/back": "root",
    }
    for link, target in links.items():
        (tmp_path / link).symlink_to(tmp_path / target)
    return tmp_path / "root"


def listed(root, follow_links):
    passed = []
    files = recordings_in([root], lambda path, _: passed.append(path.name), follow_links)
    return [file.relative_to(root).as_posix() for file in files], sorted(passed)


def test_links_are_followed_and_each_file_is_found_once(root):
    assert listed(root, True) == (
        ["file.wav", "real/a.wav", "drive/deep/b.wav", "shown/c.wav"],
        ["up"],
    )


def test_links_that_are_not_followed_expose_nothing_and_are_reported(root):
    assert listed(root, False) == (["real/a.wav"], ["drive", "file.wav", "up"])
