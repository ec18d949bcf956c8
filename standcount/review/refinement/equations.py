"""Sparse least squares over per-frame corrections and a few corrections shared by all frames."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from standcount.edge.mapping.view import CORRECTION_SIZE, FRAME_SIZE, HEIGHT


class Equations(NamedTuple):
    """Equations of unit variance that each constrain two frames; the first axis runs over pairs."""

    frames: np.ndarray  # (pairs, 2): the earlier and the later
    jacobians: np.ndarray  # (pairs, equations, earlier + later + shared corrections)
    residuals: np.ndarray  # (pairs, equations)

    def apply_weights(self, weights: np.ndarray) -> Equations:
        return Equations(self.frames, self.jacobians * weights[..., None], self.residuals * weights)


class Solution(NamedTuple):
    steps: np.ndarray  # each frame's Gauss-Newton step
    shared_sigma: np.ndarray  # standard deviations of the shared corrections
    height_sigma_m: float  # standard deviation of the mean height


def solve_blocks(frame_count: int, blocks: list[Equations]) -> Solution:
    split, shared = frame_count * FRAME_SIZE, CORRECTION_SIZE - FRAME_SIZE
    normal, rhs = sparse.csc_matrix((split + shared,) * 2), np.zeros(split + shared)
    for pairs, jacobians, residuals in blocks:
        frame_columns = pairs[..., None] * FRAME_SIZE + np.arange(FRAME_SIZE)
        frame_columns = frame_columns.reshape(len(pairs), 2 * FRAME_SIZE)
        shared_columns = np.broadcast_to(split + np.arange(shared), (len(pairs), shared))
        columns = np.hstack([frame_columns, shared_columns]).astype(np.int32)
        products = jacobians.transpose(0, 2, 1) @ jacobians
        pair, i, j = np.nonzero(products)
        entries = products[pair, i, j], (columns[pair, i], columns[pair, j])
        normal += sparse.csc_matrix(entries, normal.shape)
        np.subtract.at(rhs, columns, np.einsum("pec,pe->pc", jacobians, residuals))
    # The shared columns are dense, so they are solved through the Schur complement.
    options = {"SymmetricMode": True}
    factors = splu(normal[:split, :split], "MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options)
    border = normal[:split, split:].toarray()
    solved = factors.solve(np.column_stack([border, rhs[:split]]))
    covariance = np.linalg.inv(normal[split:, split:].toarray() - border.T @ solved[:, :-1])
    shared_step = covariance @ (rhs[split:] - border.T @ solved[:, -1])
    frame_steps = (solved[:, -1] - solved[:, :-1] @ shared_step).reshape(frame_count, FRAME_SIZE)
    mean_height = (np.arange(split) % FRAME_SIZE == HEIGHT) / frame_count
    coupling = mean_height @ solved[:, :-1]
    variance = mean_height @ factors.solve(mean_height) + coupling @ covariance @ coupling
    steps = np.hstack([frame_steps, np.tile(shared_step, (frame_count, 1))])
    return Solution(steps, np.sqrt(np.abs(covariance.diagonal())), abs(variance) ** 0.5)
