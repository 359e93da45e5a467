import pytest

from hawkesdl.cli.app import run


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def command(capsys):
    def call(line, status=0):
        capsys.readouterr()
        assert run(line.split()) == status, capsys.readouterr().err
        return capsys.readouterr()

    return call
