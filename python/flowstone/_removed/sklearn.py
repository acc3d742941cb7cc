"""What scikit-learn has removed."""

import os
import re
from typing import Any

import numpy as np
from scipy.io import loadmat
from sklearn.datasets import get_data_home
from sklearn.impute import SimpleImputer
from sklearn.utils import Bunch


def Imputer(
    missing_values: Any = "NaN",
    strategy: str = "mean",
    axis: int = 0,
    verbose: int = 0,
    copy: bool = True,
) -> Any:
    if axis != 0:
        raise NotImplementedError("Imputer is restored for axis=0 only: transpose the data.")
    missing = np.nan if missing_values == "NaN" else missing_values
    return SimpleImputer(missing_values=missing, strategy=strategy, copy=copy)


def fetch_mldata(
    dataname: str,
    target_name: str = "label",
    data_name: str = "data",
    transpose_data: bool = True,
    data_home: str | None = None,
) -> Any:
    """Reads a data set from scikit-learn's cache. The site that it came from is gone."""
    name = re.sub(r"[().]", "", dataname.lower().replace(" ", "-"))
    path = os.path.join(get_data_home(data_home), "mldata", f"{name}.mat")
    if not os.path.exists(path):
        raise FileNotFoundError(f"mldata.org is gone. Put a copy of {dataname!r} at {path}.")
    columns = loadmat(path)
    for column in (target_name, data_name):
        if column not in columns:
            raise ValueError(f"{path} has no column {column!r}: give target_name and data_name.")
    return Bunch(
        DESCR=f"mldata.org dataset: {name}",
        COL_NAMES=[target_name, data_name],
        data=columns[data_name].T if transpose_data else columns[data_name],
        target=columns[target_name].squeeze(),
    )
