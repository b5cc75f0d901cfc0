"""Recordings in HDF5, Zarr, Parquet, NumPy, JSON or CSV files, read by a `Layout` that says where everything is."""
