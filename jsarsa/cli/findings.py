"""A study's `results.nc`. A comparison keeps each agent's sweep in a group of its own."""

import xarray as xr

from jsarsa.analysis.comparison import Comparison
from jsarsa.cli.folder import Folder
from jsarsa.storage.files import replacing

type Findings = xr.Dataset | Comparison


def main_data(found: Findings) -> xr.Dataset:
    return found.data if isinstance(found, Comparison) else found


def write_findings(found: Findings, folder: Folder) -> None:
    with replacing(folder.results) as draft:
        main_data(found).to_netcdf(draft, engine="h5netcdf")
        for place, data in enumerate(
            found.tuning.values() if isinstance(found, Comparison) else ()
        ):
            data.to_netcdf(draft, "a", group=f"tuning-{place}", engine="h5netcdf")


def read_findings(folder: Folder) -> Findings:
    def read(group: str | None) -> xr.Dataset:
        return xr.load_dataset(folder.results, engine="h5netcdf", group=group)

    if "ranked_by" not in (data := read(None)).attrs:
        return data
    names = data["agent"].values.tolist()
    return Comparison(data, {name: read(f"tuning-{place}") for place, name in enumerate(names)})
