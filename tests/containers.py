"""One pandas table or column, in each container that users bring."""

import anndata
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import xarray as xr
from scipy import sparse


def in_arrow(table):
    return pa.Table.from_pandas(table, preserve_index=False)


def in_polars(table):
    return pl.from_arrow(in_arrow(table))


def in_anndata(table, convert=np.array):
    """Columns of floats go into X, and the others into obs."""
    values = table.select_dtypes(float)
    obs = table.drop(columns=values.columns).set_axis(np.arange(len(table)).astype(str))
    return anndata.AnnData(convert(values.to_numpy()), obs, pd.DataFrame(index=values.columns))


def big_endian(table):
    return table.astype(dict.fromkeys(table.select_dtypes(float), ">f8"))


def in_two_chunks(table):
    return pa.concat_tables([in_arrow(table.iloc[:1]), in_arrow(table.iloc[1:])], promote_options="default")


TABLES = {
    "pandas": lambda table: table,
    "pandas on Arrow": lambda table: table.convert_dtypes(dtype_backend="pyarrow"),
    "big-endian": big_endian,
    "polars": in_polars,
    "lazy polars": lambda table: in_polars(table).lazy(),
    "Arrow": in_two_chunks,
    "Arrow batch": lambda table: in_arrow(table).to_batches()[0],
    "AnnData": in_anndata,
    "sparse AnnData": lambda table: in_anndata(table, sparse.csr_matrix),
}
COLUMNS = {
    "pandas": lambda column: column,
    "pandas on Arrow": lambda column: column.convert_dtypes(dtype_backend="pyarrow"),
    "big-endian": lambda column: column.astype(">i4") if column.dtype.kind == "i" else column,
    "polars": lambda column: pl.from_arrow(pa.array(column)),
    "lazy polars": lambda column: pl.Series(column.tolist()),
    "Arrow": lambda column: pa.chunked_array([column.iloc[:1], column.iloc[1:]]),
    "Arrow batch": pa.array,
    "AnnData": lambda column: xr.DataArray(column.to_numpy()),
    "sparse AnnData": lambda column: column.to_numpy(),
}
