"""Fetching a few results' rows without reading the rest of their shards."""

from collections import OrderedDict
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from groundmill.lake.commits import Lake
from groundmill.lake.tables import SCHEMAS

SHARDS_REMEMBERED = 64


class Lookup:
    """Keys are hashes, so Parquet's own statistics cannot say which row groups hold one."""

    def __init__(self, lake: Lake) -> None:
        self._lake = lake
        self._indexes: OrderedDict[str, tuple[ds.ParquetFileFragment, pa.Table]] = OrderedDict()

    def rows(self, table: str, commit_of_key: Mapping[str, str], columns: Sequence[str]) -> pa.Table:
        """Those that each key's own commit wrote, in the order written. `columns` include `key` and `commit_id`."""
        found = [SCHEMAS[table].empty_table().select(columns)]
        if commit_of_key:
            keys, commit_ids = pa.array(commit_of_key), pa.array(commit_of_key.values())
            for shard in self._lake.dataset(table, set(commit_of_key.values())).get_fragments():
                shard, index = self._indexed(shard)
                if groups := sorted(set(index["group"].filter(pc.is_in(index["key"], keys)).to_pylist())):
                    read = shard.subset(row_group_ids=groups).to_table(schema=SCHEMAS[table], columns=list(columns))
                    own_commits = commit_ids.take(pc.index_in(read["key"], keys))
                    found.append(read.filter(pc.equal(read["commit_id"], own_commits)))
        return pa.concat_tables(found)

    def _indexed(self, shard: ds.ParquetFileFragment) -> tuple[ds.ParquetFileFragment, pa.Table]:
        if shard.path not in self._indexes:
            sizes = [group.num_rows for group in shard.row_groups]
            index = shard.to_table(columns=["key"]).append_column("group", [np.repeat(np.arange(len(sizes)), sizes)])
            self._indexes[shard.path] = shard, index.group_by(["key", "group"]).aggregate([])
            if len(self._indexes) > SHARDS_REMEMBERED:
                self._indexes.popitem(last=False)
        self._indexes.move_to_end(shard.path)
        return self._indexes[shard.path]
