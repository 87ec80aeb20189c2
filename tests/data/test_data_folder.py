"""The embedded set-up's folder."""

import pytest

from headway.model.errors import Conflict
from headway.server import Server
from tests.support.harness import running, settings_for_tests


async def test_it_is_private_serves_one_server_and_names_its_damage(tmp_path):
    tmp_path.chmod(0o755)
    settings = settings_for_tests(data_dir=str(tmp_path), admin_token="")
    async with running(settings):
        modes = {path.name: path.stat().st_mode & 0o077 for path in tmp_path.iterdir()}
        assert "store.sqlite-wal" in modes and {name for name in modes if modes[name]} <= {"lock"}
        with pytest.raises(Conflict, match="another Headway"):
            await Server.start(settings)
    (tmp_path / "store.sqlite").write_bytes(b"not a database" * 100)
    with pytest.raises(Conflict, match=r"store\.sqlite is damaged"):
        await Server.start(settings)
