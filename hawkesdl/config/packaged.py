"""The configs that ship with hawkesdl."""

from pathlib import Path

from hawkesdl.errors import ConfigError, suggestion

_PACKAGE = Path(__file__).parents[1]


def packaged_configs() -> dict[str, Path]:
    """By name. A wheel holds `configs/` inside the package; a checkout has it beside the package."""
    folder = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def find_config(name: str | Path, folder: Path = Path()) -> Path:
    """A file, relative to `folder`; failing that, the packaged config of that name."""
    path, packaged = folder / Path(name).expanduser(), packaged_configs()
    if path.exists() and not path.is_dir():
        return path
    if str(name) in packaged:
        return packaged[str(name)]
    if path.is_dir():
        raise ConfigError(f"{path} is a directory, not a config. A run goes after --data.")
    raise ConfigError(f"{str(name)!r} is neither a file nor a packaged config. {suggestion(Path(name).stem, packaged)}")


def summary_of(path: Path) -> str:
    """A config's opening comment says what it is."""
    first_line = path.read_text(encoding="utf-8").partition("\n")[0]
    return first_line.removeprefix("#").strip() if first_line.startswith("#") else ""
