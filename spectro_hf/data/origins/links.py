"""Joining clips into sources."""

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components


def source_ids(table: pd.DataFrame) -> np.ndarray:
    """A number for each clip, shared by clips of one group, cut from one file, or with the same sound."""
    links = [name for name in ("group", "digest", "copies") if name in table] + (["file"] if "start" in table else [])
    return linked_rows(table[links])


def linked_rows(table: pd.DataFrame) -> np.ndarray:
    """A number for each row, shared by rows that are joined, directly or not, by a value in any column."""
    clips, nodes, next_node = [np.arange(len(table))], [np.arange(len(table))], len(table)
    for name in table:
        codes, values = pd.factorize(table[name].mask(table[name] == ""))
        clips.append(np.flatnonzero(codes >= 0))
        nodes.append(codes[codes >= 0] + next_node)
        next_node += len(values)
    edges = np.concatenate(clips), np.concatenate(nodes)
    graph = coo_array((np.ones(len(edges[0])), edges), shape=(next_node, next_node))
    return connected_components(graph, directed=False)[1][: len(table)]


def has_known_sources(table: pd.DataFrame) -> bool:
    """Whether something says where most of the clips came from."""
    is_known = (table.filter(["group", "copies"]) != "").any(axis=1)
    return bool((is_known | table["start"].notna() if "start" in table else is_known).mean() >= 0.5)
