"""The product of a few vectors with a symmetric matrix that is stored as a lower triangle of tiles."""

import numpy as np

from digitlens.classifiers._kernel_tiles import TileIndex, TileStore
from digitlens.features._devices import Array
from digitlens.features._jit import compile_kernel

_MAX_FUSED_VECTORS = 24  # with more vectors, BLAS is faster despite copying each tile
_BLOCK_COLUMNS = 1000  # so that four rows fit in the L1 cache


def multiply_tiled(vectors: np.ndarray, tiles: TileStore) -> np.ndarray:
    """Return the float32 `vectors`, of shape (count, n), times the matrix, summed in float64 in a fixed order."""
    device = tiles.device
    parts = [device.upload(np.ascontiguousarray(vectors[:, span])) for span in tiles.spans]

    def multiply_tile(index: TileIndex) -> tuple[Array, Array]:
        tile, row_vectors, column_vectors = tiles[index], parts[index[0]], parts[index[1]]
        if device.is_gpu or len(vectors) > _MAX_FUSED_VECTORS:
            return column_vectors @ tile.T, row_vectors @ tile
        return _multiply_both_sides(tile, row_vectors, column_vectors)

    products, indices = np.zeros(vectors.shape), list(tiles.iterate_indices())
    for (row, column), (row_products, column_products) in zip(
        indices, tiles.map_parallel(multiply_tile, indices), strict=True
    ):
        products[:, tiles.spans[row]] += device.download(row_products)
        if row != column:
            products[:, tiles.spans[column]] += device.download(column_products)
    return products


@compile_kernel(fastmath=True)
def _multiply_both_sides(
    tile: np.ndarray, row_vectors: np.ndarray, column_vectors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return `column_vectors @ tile.T` and `row_vectors @ tile` in one pass over `tile`, four rows at a time."""
    height, width = tile.shape
    row_products = np.zeros((len(row_vectors), height + 3), np.float32)
    column_products, weights = np.zeros_like(column_vectors), np.zeros_like(row_products)
    for vector in range(len(row_vectors)):
        for row in range(height):
            weights[vector, row] = row_vectors[vector, row]  # rows past `height` keep weight 0
    for top in range(0, height, 4):
        row1, row2, row3 = min(top + 1, height - 1), min(top + 2, height - 1), min(top + 3, height - 1)
        for left in range(0, width, _BLOCK_COLUMNS):
            for vector in range(len(row_vectors)):
                w0, w1, w2, w3 = weights[vector, top : top + 4]
                sum0 = sum1 = sum2 = sum3 = np.float32(0)
                for j in range(np.uint64(left), np.uint64(min(left + _BLOCK_COLUMNS, width))):
                    k0, k1, k2, k3, value = (
                        tile[top, j],
                        tile[row1, j],
                        tile[row2, j],
                        tile[row3, j],
                        column_vectors[vector, j],
                    )
                    sum0, sum1, sum2, sum3 = sum0 + k0 * value, sum1 + k1 * value, sum2 + k2 * value, sum3 + k3 * value
                    column_products[vector, j] += k0 * w0 + k1 * w1 + k2 * w2 + k3 * w3
                for offset, total in enumerate((sum0, sum1, sum2, sum3)):
                    row_products[vector, top + offset] += total
    return row_products[:, :height], column_products
